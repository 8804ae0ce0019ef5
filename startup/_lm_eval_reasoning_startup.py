"""Patch lm-evaluation-harness as it is imported.

A .pth file loads this module into every Python process, so it imports only `sys` and `os`,
which the interpreter has already loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class HarnessFinder:
    """Lets the other finders locate a harness module, and tells the plugin once it has run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("lm_eval."):
            return None
        try:
            from lm_eval_reasoning.plugin import PATCHES, apply_patch
        except ImportError:  # an editable checkout that was moved or deleted
            return None
        if name not in PATCHES:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, HarnessFinder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        run_module = spec.loader.exec_module

        def run_and_patch(module: ModuleType) -> None:
            run_module(module)
            try:
                apply_patch(module)
            except Exception as error:
                print(f"lm-eval-reasoning could not patch {name}: {error!r}", file=sys.stderr)

        spec.loader.exec_module = run_and_patch  # type: ignore[method-assign]
        return spec


if not os.environ.get("LM_EVAL_REASONING_DISABLE"):
    sys.meta_path.insert(0, HarnessFinder())
