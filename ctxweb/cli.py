"""The `ctxweb` command. What must be instant is done without loading Django."""

import sys

HELP = """\
usage: ctxweb COMMAND [options]

A context gateway for coding agents.

  serve      run the gateway, the worker and the dashboard
  open       open the dashboard in a browser, signed in
  status     say whether the server runs, and where each agent goes
  stop       stop the server
  service    keep the server running across reboots: install, remove
  demo       show it at work on scripted agents; needs no key
  replay     show what it would have done for you, from your agents' logs
  run        start an agent through ctxweb, for one run
  connect    point an agent's own configuration at ctxweb
  release    give every agent its configuration back
  usage      print tokens, cost and savings
  settings   import or export the settings as YAML, or use a policy
  sessions   list this project's sessions
  recall     search all that was said in this project, or in one session
  handoff    print what another agent needs to go on with a session
  mcp        offer recall to an agent, as an MCP server
  statusline print a session's state, for Claude Code's status line
  worker     run the compaction worker alone
  backup     copy the database while it is in use
  restore    bring a backup back
  check      try a provider and a model with a tiny conversation
  doctor     say what is wrong with this set-up

`ctxweb COMMAND --help` lists a command's options, and `ctxweb --version` names the version."""


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"], ["help"]):
        print(HELP)
        return
    if sys.argv[1] in ("--version", "version"):
        from importlib.metadata import version

        print(f"ctxweb {version('ctxweb')}")
        return
    if sys.argv[1] == "statusline":
        from ctxweb.management import statusline

        statusline.main(sys.argv[2:])
        return

    import django
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import ManagementUtility

    try:
        from ctxweb import settings as ours
    except ImproperlyConfigured as error:
        sys.exit(f"ctxweb: {error}")

    # DJANGO_SETTINGS_MODULE belongs to the user's own project: it is neither read nor set.
    settings.configure(**{name: value for name, value in vars(ours).items() if name.isupper()})
    django.setup()
    # Not execute_from_command_line: it would take a --settings that is meant for an agent.
    argv = ["ctxweb", *sys.argv[1:]]
    ManagementUtility(argv).fetch_command(argv[1]).run_from_argv(argv)
