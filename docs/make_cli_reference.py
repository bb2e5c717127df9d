"""Prints docs/cli.md from the parser: python docs/make_cli_reference.py > docs/cli.md"""

from jk_cli.cli.parser import COMMON, GROUPS


def table(options):
    rows = []
    for names, settings in options:
        value = settings.get("metavar") or names[-1].strip("-").upper()
        value = " or ".join(settings.get("choices", [value]))
        takes_value = "action" not in settings
        usage = f"{', '.join(names)} {value * takes_value}" if names[0][0] == "-" else value
        rows.append(f"| `{usage.strip()}` | {settings['help'].replace('%%', '%')} |")
    return ["| Argument | Meaning |", "| --- | --- |", *rows, ""] if rows else []


def reference():
    lines = ["# CLI reference", "", "Generated from the parser by `make_cli_reference.py`.", ""]
    lines += ["These options go before or after any command.", "", *table(COMMON)]
    for title, commands in GROUPS.items():
        lines += [f"## {title}", ""]
        for name, command in commands.items():
            summary = command.summary[0].upper() + command.summary[1:]
            lines += [f"### jk {name}", "", f"{summary}.", "", *table(command.options)]
            lines += ["```text", command.examples, "```", ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")
