"""Whether a CUDA card is there. Importing this file does not import PyTorch."""

from lamella.engines.session import EngineUnavailableError


def require_card(device: str) -> None:
    import torch

    cards = torch.cuda.device_count()
    if (torch.device(device).index or 0) >= cards:
        raise EngineUnavailableError(
            f"There is no device {device!r}: PyTorch {torch.__version__} sees {cards} CUDA cards. "
            "Use device='cpu', or install a build of PyTorch with CUDA."
        )
