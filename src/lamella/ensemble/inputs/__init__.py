"""Where training rows come from: frames, files, pictures and shards on disk."""
