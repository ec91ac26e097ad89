"""The generated loop that runs a job's steps, on one thread or on several.

Threads claim tasks from counters: first their own, then, if the phase drags on, each other's. A
phase ends when its tasks are done, not when every thread arrives. So a thread that the system has
paused holds up nobody unless it is inside a task, and one thread can always finish alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from lamella.engines.native.codegen.builder import Code, Int, Value, Variable
from lamella.engines.native.job import COUNTER_STRIDE, FIELDS
from lamella.engines.native.target import Target

# A call is these words, then the kernel's arguments, such as its buffers' offsets:
# its own length, the kernel's number, the first row it needs, and panel, first piece, last piece.
CALL_HEADER = 6
CALL_RANGE = (3, 4, 5)

KERNEL_PARAMETERS = "ptr %job, ptr %call, ptr %arena, ptr %scratch, ptr %columns, i64 %step, i64 %start, i64 %rows"
RUN_PARAMETERS = "ptr %job, i64 %thread, ptr %scratch"

_SPINS_BEFORE_HELPING = 60
_SPINS_BEFORE_YIELDING = 400


def job_field(code: Code, name: str) -> Value:
    return code.load(code.parameter("ptr", "job").at(list(FIELDS).index(name), "i64"), kind=FIELDS[name])


def job_array(code: Code, number: Int) -> Value:
    return code.load(code.parameter("ptr", "job").at(len(FIELDS) + number, "i64"), kind="ptr")


@contextmanager
def _subnormals_flushed(code: Code, target: Target) -> Iterator[None]:
    """Arithmetic on subnormal numbers can be a hundred times slower, and decaying values reach them."""
    if target.architecture == "x86_64":
        code.declarations |= {f"declare void @llvm.x86.sse.{op}mxcsr(ptr)" for op in ("st", "ld")}
        saved = code.stack("i32")
        changed = code.stack("i32")
        code.do(f"call void @llvm.x86.sse.stmxcsr({saved})")
        code.store(code.load(saved, kind="i32", changing=True) | 0x8040, changed)
        code.do(f"call void @llvm.x86.sse.ldmxcsr({changed})")
        yield
        code.do(f"call void @llvm.x86.sse.ldmxcsr({saved})")
    else:
        code.declarations |= {"declare i64 @llvm.aarch64.get.fpcr()", "declare void @llvm.aarch64.set.fpcr(i64)"}
        saved = code.pinned("i64", ["call i64 @llvm.aarch64.get.fpcr()"])
        code.do(f"call void @llvm.aarch64.set.fpcr({saved | 1 << 24})")
        yield
        code.do(f"call void @llvm.aarch64.set.fpcr({saved})")


class Runner:
    """Writes the function `run`, which is the same for every program. The job points it to the `Tasks`."""

    def __init__(self, target: Target):
        self._target = target
        self.code = code = Code(target.lanes)
        first = job_field(code, "first_step")
        self._threads = threads = job_field(code, "threads")
        self._task_starts = job_field(code, "task_starts")
        self._shares = job_field(code, "shares")
        phases = job_field(code, "phases")
        tasks = self._word(self._shares, phases * threads)
        with _subnormals_flushed(code, target), code.loop(0, job_field(code, "steps")) as count:
            self._count = count
            self._step = first + count
            with code.when(threads.equals(1)):
                self._run_calls(self._word(self._task_starts, 0), self._word(self._task_starts, tasks))
            with code.when(threads > 1), code.loop(0, phases) as phase:
                self._run_phase(phase * threads, count * tasks)

    def _word(self, table: Value, position: Int) -> Value:
        return self.code.load(table.at(position, "i64"), kind="i64", changing=True)

    def _counter(self, number: Int) -> Value:
        return job_field(self.code, "counters").at(number * COUNTER_STRIDE, "i64")

    def _run_phase(self, first_share: Int, done_before: Int) -> None:
        code = self.code
        thread = self.code.parameter("i64", "thread")
        goal = done_before + self._word(self._shares, first_share + self._threads)
        turn = Variable(code.constant(0, "i64"))
        with code.forever() as finished:
            now = turn.get()
            with code.when(now < self._threads):
                self._drain(first_share + (thread + now) % self._threads)
            with code.when(now > self._threads + _SPINS_BEFORE_YIELDING):
                code.do(f"call void {job_field(code, 'yield').registers[0]}()")
            with code.loop(0, code.select(now.equals(0), code.constant(_SPINS_BEFORE_HELPING, "i64"), 1)):
                done = code.pinned("i64", [f"load atomic i64, {self._counter(0)} acquire, align 8"])
                code.leave(finished, done >= goal)
                self._pause()
            turn.set(now + 1)

    def _drain(self, share: Int) -> None:
        """Run the unclaimed tasks of one share. Its counter only ever rises, step after step."""
        code = self.code
        counter = self._counter(share + 1)
        first = self._word(self._shares, share)
        stop = self._word(self._shares, share + 1)
        ran = Variable(code.constant(0, "i64"))
        with code.forever() as empty:
            seen = code.pinned("i64", [f"load atomic i64, {counter} monotonic, align 8"])
            task = first + seen - (stop - first) * self._count
            code.leave(empty, task >= stop)
            swap = code.pinned("{i64, i1}", [f"cmpxchg {counter}, {seen}, {seen + 1} monotonic monotonic"])
            with code.when(code.pinned("i1", [f"extractvalue {swap}, 1"])):
                self._run_calls(self._word(self._task_starts, task), self._word(self._task_starts, task + 1))
                ran.set(ran.get() + 1)
        with code.when(ran.get() > 0):
            code.pinned("i64", [f"atomicrmw add {self._counter(0)}, {ran.get()} release"])

    def _run_calls(self, start: Value, stop: Int) -> None:
        code = self.code
        step = self._step
        first_row = self._word(job_field(code, "starts"), step)
        rows = self._word(job_field(code, "starts"), step + 1) - first_row
        columns = job_field(code, "scalars").at(step * job_field(code, "columns"))
        position = Variable(start)
        with code.forever() as end:
            here = position.get()
            code.leave(end, here >= stop)
            call = job_field(code, "calls").at(here, "i64")
            position.set(here + self._word(call, 0))
            arguments = (
                f"ptr %job, {call}, {job_field(code, 'arena')}, ptr %scratch, {columns}, {step}, {first_row}, {rows}"
            )
            with code.when(self._word(call, 2) < rows):
                kernel = code.load(job_field(code, "kernels").at(self._word(call, 1), "ptr"), kind="ptr")
                code.do(f"call void {kernel.registers[0]}({arguments})")

    def _pause(self) -> None:
        if self._target.architecture == "x86_64":
            self.code.declarations.add("declare void @llvm.x86.sse2.pause()")
            self.code.do("call void @llvm.x86.sse2.pause()")
        else:  # ARM's `yield` does nothing on most cores, and `isb` waits about as long as x86's `pause`.
            self.code.declarations.add("declare void @llvm.aarch64.isb(i32)")
            self.code.do("call void @llvm.aarch64.isb(i32 15)")
