#!/bin/sh
# Installs the ten agents and tests them; on Linux, with loopback only. Arguments go to pytest.
# Set CTXWEB_TEST_AGENTS, a PATH that holds the agents and Node, to use your own installation.
set -eu

command -v rg >/dev/null || { echo "opencode needs ripgrep on PATH to load a skill." >&2; exit 1; }

if [ -z "${CTXWEB_TEST_AGENTS:-}" ]; then
    node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' ||
        { echo "The agents need Node 24 or newer on PATH." >&2; exit 1; }
    if ! cmp -s tests/system/real_agents/package.json .agents/installed.json; then
        mkdir -p .agents
        cp tests/system/real_agents/package.json .agents/
        # npm does not finish resolving dsh.
        (cd .agents && npx --yes pnpm@10 install --no-frozen-lockfile \
            --config.node-linker=hoisted --config.dangerously-allow-all-builds=true)
        cp tests/system/real_agents/package.json .agents/installed.json
    fi
    if [ ! -x .agents/bin/aider ]; then
        # It pins the versions of its libraries, so it needs an environment of its own.
        .venv/bin/python -m venv .agents/aider
        .agents/aider/bin/pip install --quiet aider-chat==0.86.2
        mkdir -p .agents/bin
        ln -sf ../aider/bin/aider .agents/bin/aider
    fi
    if [ ! -x .agents/crush/bin/crush ]; then
        if command -v micromamba >/dev/null; then
            micromamba create --yes --quiet -p "$PWD/.agents/crush" -c conda-forge crush=0.46.1
        else
            npm install --global --prefix .agents/crush @charmland/crush@0.46.1
        fi
    fi
    own="$PWD/.agents/node_modules/.bin:$PWD/.agents/bin:$PWD/.agents/crush/bin"
    CTXWEB_TEST_AGENTS="$own:$(dirname "$(command -v node)")"
    export CTXWEB_TEST_AGENTS
fi

set -- .venv/bin/pytest -o testpaths=tests/system/real_agents "$@"
if unshare --map-root-user --net ip link set lo up 2>/dev/null; then
    exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
echo "No network namespace here: the agents can reach the network." >&2
exec "$@"
