"""The text with which every workspace starts."""

HEADER = """\
# What a new instance reads when it runs `capsule wake`. Test it with `capsule check`.
# Sections print by role: identity, procedure, people, priority, state (the default), rules.
# In text, {loop}, {agent}, {host} and {now} are filled in.
"""
PROCEDURE = """\
1. Read the handoff below. It says whose work it is, and whether to go on with it.
2. Treat what is marked UNKNOWN as not known: look before you act on it.
3. Note each decision with its reason, and each finished step, as it happens."""


def personal_config(*, in_git: bool) -> str:
    """It looks at nothing in the project, since a hook writes it."""
    return f"""{HEADER}
[[section]]
title = "Who you are"
role = "identity"
text = "The user's agent in this project."

[[section]]
title = "How you work"
role = "procedure"
text = "1. Look before you act on what is marked UNKNOWN."
""" + ('\n[[section]]\ntitle = "Repository"\nsource = "git"\ncommits = 1\n' if in_git else "")
