"""A project is a workspace, together with the other folders and worktrees of its git repository."""

import os
from contextlib import suppress
from pathlib import Path

from django.db.models import Q, QuerySet

from ctxweb.store import settings
from ctxweb.store.models import Session, Worktree


def is_project(workspace: str) -> bool:
    """Unrelated work is done in the home folder and above it, and lands in `default`."""
    homes = Path.home(), Path.home().resolve()
    return workspace != "default" and not any(home.is_relative_to(workspace) for home in homes)


def sessions_of(workspace: str) -> QuerySet[Session]:
    gone = dict(Worktree.objects.values_list("folder", "repository"))

    def project_of(name: str) -> str:
        return (not os.path.lexists(name) and gone.get(name)) or repository_of(name) or name

    project, names = project_of(workspace), Session.objects.values_list("workspace", flat=True)
    return Session.objects.filter(
        workspace__in=[name for name in names.distinct() if project_of(name) == project]
    )


def open_to(session: Session) -> QuerySet[Session]:
    """Those of its project that its model may read."""
    if not is_project(session.workspace):
        return Session.objects.none()
    return sessions_of(session.workspace).filter(shareable_with(session.provider))


def shareable_with(provider: str) -> Q:
    """Not the sessions of a private provider, nor of one that is gone and may have been private."""
    known = settings.load().settings.all_providers
    return Q(provider__in=[provider, *(name for name in known if not known[name].private)])


def repository_of(workspace: str) -> str:
    """The folder that all worktrees share. Git itself would take a process for each workspace."""
    start = Path(workspace)
    with suppress(OSError, ValueError):
        for folder in (start, *start.parents) if start.is_absolute() else ():
            git = folder / ".git"
            if git.is_file():
                git = folder / git.read_text("utf-8").removeprefix("gitdir:").strip()
            if (git / "commondir").is_file():
                git /= (git / "commondir").read_text("utf-8").strip()
            if git.is_dir() and is_project(str(folder)):
                return str(git.resolve())
    return ""


def remember(folder: str) -> None:
    """So that its sessions stay in their project when the worktree is removed."""
    if (repository := repository_of(folder)) and (folder + repository).isprintable():
        Worktree.objects.update_or_create(folder=folder, defaults={"repository": repository})
