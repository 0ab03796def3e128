"""The four audits behind one verb."""

from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.shadow.audit import audit
from capsulekit.shadow.compactions import audit_transcript
from capsulekit.shadow.drill import drill
from capsulekit.shadow.results import Shadow
from capsulekit.shadow.script_audit import audit_script
from capsulekit.sources.sql import is_postgres
from capsulekit.system.files import user_path


def shadow(context: Context, places: list[str], script: str | None, transcript: Path | None, is_drill: bool) -> Shadow:
    if sum(map(bool, (script, transcript, is_drill))) > 1:
        raise BadInput("give only one of --script, --transcript and --drill.")
    named = [place if is_postgres(place) else str(user_path(place).absolute()) for place in places]
    if missing := [place for place in named if not is_postgres(place) and not Path(place).exists()]:
        raise BadInput(f"{missing[0]} does not exist, so nothing was surveyed. Check the path.")
    if transcript:
        return audit_transcript(context, transcript)
    if script:
        return audit_script(context, script, named)
    return drill(context, named) if is_drill else audit(context, named)
