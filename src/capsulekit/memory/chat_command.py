"""A chat model behind a command, such as the client that the user already pays for."""

from pathlib import Path
from tempfile import TemporaryDirectory

from capsulekit.config.schema import Llm
from capsulekit.errors import BadReply, ModelError
from capsulekit.system.capture import capture
from capsulekit.system.processes import DISTILLING
from capsulekit.text.lines import one_line

# What takes a program's tools away and keeps its session off the disk.
_FLAGS = {"claude": ("--tools", "", "--strict-mcp-config", "--no-session-persistence")}


def ask_command(settings: Llm, prompt: str) -> str:
    """The prompt goes to its input. It runs in an empty folder, so that no project's hooks or files reach it."""
    program, *arguments = settings.command
    command = [program, *arguments, *_FLAGS.get(Path(program).name, ())]
    try:
        with TemporaryDirectory() as folder:
            done = capture(command, Path(folder), settings.timeout, given=prompt, environment={DISTILLING: "1"})
    except TimeoutError:
        raise ModelError(f"`{program}` gave no reply in {settings.timeout:g} seconds. Raise [llm] timeout.") from None
    except OSError as error:
        raise ModelError(
            f"`{program}` cannot be run: {error.strerror}. Correct [llm] command, or give its full path."
        ) from None
    if done.status:
        raise BadReply(f"`{program}` ended with {one_line(done.complaint, 300).rstrip('.')}. Try the command by hand.")
    return done.output
