"""How an agent is pointed at ctxweb: what its files must hold, and how to start it for one run."""

from pathlib import Path

from ctxweb.agents.setup import Gateway, Launch, McpServer, Run, Setup, Values


class Connectable:
    scripted_by: tuple[str, ...] = ("-p", "--print", "--prompt")  # arguments: nobody is watching
    resumes_by = "--continue"  # its arguments, perhaps with {thread}; empty if it has none

    def configuration(self, setup: Setup) -> Path:
        """The file that holds its base URL."""
        raise NotImplementedError

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        """What that file must hold for the agent to work through ctxweb."""
        raise NotImplementedError

    def managed(self, setup: Setup, gateway: Gateway) -> dict[Path, Values]:
        """What `ctxweb connect` writes to each file, that with the base URL first."""
        return {self.configuration(setup): self.routing(setup, gateway)}

    def caveats(self, setup: Setup) -> list[str]:
        """What the files that `connect` wrote do not achieve in this shell and folder."""
        return []

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        """The same for one run, with none of the agent's files changed."""
        raise NotImplementedError

    def recall_for_good(self, setup: Setup, recall: McpServer) -> dict[Path, Values]:
        """What its files must hold for a connected agent to have the recall tools."""
        return {}

    def status_line(self, setup: Setup, command: str) -> Values:
        """What makes the agent show a command's output; empty if it cannot, or shows another."""
        return {}
