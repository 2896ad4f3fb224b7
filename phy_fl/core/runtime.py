"""How a process sets TensorFlow up. `prepare` must run before TensorFlow loads."""

import os

_XLA_FLAGS = (
    # Compile a rollout's time loop as one kernel, not as a call for each fused operation. The
    # threshold, in bytes touched by one pass, leaves the loops that hold matrix products alone.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=4000000,"
    # The older loop emitter vectorises long sums of products, and compiles a third faster.
    "xla_cpu_disable_new_fusion_emitters=true",
    # These shorten compiling and cost the compiled code nothing.
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_backend_optimization_level=2",
)


def prepare() -> None:
    """One thread, since a worker has one core and sums must not depend on the core count."""
    os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["TF_NUM_INTEROP_THREADS"] = "1"
    given = os.environ.get("XLA_FLAGS", "").split()
    os.environ["XLA_FLAGS"] = " ".join([*(f for f in _XLA_FLAGS if f not in given), *given])
