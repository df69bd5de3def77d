"""Read what an earlier release stored in today's terms. The user's file is never rewritten."""

from osr_bench.results.spec import Spec


def with_whole_code(spec: Spec, whole_code: str | None) -> Spec:
    """Return the spec with the hash of all of the method's code, which its record holds.

    In formats 1 and 2, a spec may hash a method's file without the modules that it imports. Runs
    with different helpers would then be pooled.
    """
    if spec.code in (None, whole_code):
        return spec
    return spec.model_copy(update={"code": whole_code})
