"""The programs and verbs that are known only to read, or to work on this machine. All others count as outward."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


LOCAL = _words(
    """: . [ [[ alias awk base64 basename bat bc break cat cc cd chmod chown clang clear cmake cmp column comm continue
    cp cut date dd declare df diff dig dirname du echo egrep exit expr export false fd fgrep file find fold free g++ gcc
    gofmt goimports grep gunzip gzip head hexdump hostname id isort javac jq kill less ln local ls lsof man md5 md5sum
    mkdir mktemp mv netstat nl nproc nslookup od open paste patch pbcopy pgrep ping pkill popd prettier printenv printf
    ps pushd pwd read readlink realpath return rev rg rm rmdir rustc rustfmt sed seq set sha1sum sha256sum shasum shift
    sleep sort source split sqlite3 ss stat strings tac tail tar tee test touch tr trap tree true type umask uname uniq
    unset unzip uptime wait wc whereis which whoami xxd xz yq zcat zip black apt apt-get brew pip pip3 venv capsule
    capsulekit apply_patch json.tool py_compile uuidgen"""
)
CHECKS = _words(
    """pytest unittest tox nox mypy pyright ruff flake8 pylint eslint biome tsc jest vitest mocha playwright cypress
    rspec rubocop phpunit phpstan golangci-lint staticcheck shellcheck ctest bats pre-commit"""
)
# They run the command that follows their own options.
WRAPPERS = _words("! { } if then elif else while until do time env sudo nice nohup timeout xargs exec npx bunx uvx")
NO_COMMANDS = _words("for case select done fi esac function command")
INTERPRETERS = _words("sh bash zsh python node ruby perl php deno tsx ts-node")

# Build tools. What they do depends on the task that follows, perhaps after a word such as `run`.
TASK_RUNNERS = _words(
    "make just task mise npm pnpm yarn bun cargo go uv poetry pdm hatch gradle gradlew mvn dotnet swift mix rake bundle"
)
CHECKING_TASKS = _words("test tests check lint vet build compile typecheck clippy verify ci e2e spec")
LOCAL_TASKS = _words(
    "fmt format fix clean install i add remove sync lock update mod get tool generate doc docs dev init env venv pip "
    "bench coverage tasks trust pack audit outdated"
)

LEAVES_GIT = _words("push commit cherry-pick revert send-email svn p4")
READING_VERBS = _words(
    """get list ls read search find fetch describe show view status log logs diff info inspect explain help version
    count lookup retrieve browse preview ps images top cat checks checkout clone download pull validate plan whoami
    resolve snapshot screenshot watch build"""
)
