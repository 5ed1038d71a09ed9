"""The `%%wattline` cell magic. `%load_ext wattline` registers it."""

from typing import Any

from wattline.core.errors import WattlineError
from wattline.measurement import measure


def load_ipython_extension(shell: Any) -> None:
    def wattline(line: str, cell: str) -> None:
        """Measures the cell. `%%wattline NAME` also keeps the result in that variable."""
        name = line.strip()
        if name and not name.isidentifier():
            raise WattlineError(f"%%wattline takes the name of a variable, not {name!r}")
        with measure() as run:
            result = shell.run_cell(cell)
        from wattline.views.terminal import Look, render

        if name:
            shell.user_ns[name] = run
        print(render(run.profile, Look()))
        if not result.success:  # already shown, but the notebook must not run on
            failure = WattlineError("the cell failed")
            failure._render_traceback_ = list  # type: ignore[attr-defined]
            raise failure

    shell.register_magic_function(wattline, "cell")
