#!/usr/bin/env bash
# Installs the last commit as users do, outside the checkout, and follows the manual there.
# Usage: scripts/check_installs.sh PYTHON...     It needs uv. PAGES=tutorial picks pages.
#
# Each Python gets a wheel, an sdist and a git URL, with no extras and with all. The tutorial runs on
# every one, and the whole manual on the wheel's. Under root, they run as `nobody`.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$(dirname "$0")/.." "$work/clone"
uv build --quiet --out-dir "$work/dist" "$work/clone"
mkdir "$work/manual" "$work/home"
cp -r "$work"/clone/{README.md,docs,examples,tests,pyproject.toml} "$work/manual"
as_user=(env)
if ((EUID == 0)); then
    chown -R nobody "$work"
    chmod 755 "$work"
    as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups env USER=nobody LOGNAME=nobody)
fi
git clone --quiet --bare "$(dirname "$0")/.." "$work/wattline.git"

cd "$work/manual"
status=0
for python in "$@"; do
    for source in "$work"/dist/*.whl "$work"/dist/*.tar.gz "$work/wattline.git"; do
        url=file://$source pages=tutorial
        [[ $source == *.git ]] && url=git+$url
        [[ $source == *.whl ]] && pages=${PAGES:-test}
        for extras in "" "[all]"; do
            install=(uv pip install --quiet --link-mode copy --compile-bytecode --python "$work/env")
            uv venv --quiet --clear --python "$python" "$work/env"
            "${install[@]}" "wattline$extras @ $url"
            echo "== $("$python" -V), ${source##*/}$extras: $(du -sm "$work/env" | cut -f1) MB"
            "${install[@]}" pytest pytest-timeout
            [[ $pages == tutorial ]] || "${install[@]}" mpich
            "${as_user[@]}" HOME="$work/home" "$work/env/bin/python" -m pytest \
                --quiet --tb=short tests/test_manual.py -k "page_runs and ($pages)" || status=1
        done
    done
done
exit $status
