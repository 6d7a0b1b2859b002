import subprocess

import pytest

from ctxd.projects import project_of


def git(folder, *arguments):
    identity = "-c", "user.name=dev", "-c", "user.email=dev@example.com"
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def shop(home):
    (home / "shop/api").mkdir(parents=True)
    git(home / "shop", "init")
    git(home / "shop", "commit", "--allow-empty", "-m", "Begin")
    return (home / "shop").resolve()


def test_a_repository_is_one_project_with_its_folders_worktrees_and_other_spellings(shop, home):
    git(shop, "worktree", "add", home / "hotfix")
    (home / "hotfix/deep").mkdir()
    (home / "shortcut").symlink_to(shop / "api")
    folders = [shop, f"{shop}/api/", shop / "deleted", home / "hotfix/deep", home / "shortcut", "~/shop"]
    assert {project_of(str(folder)) for folder in folders} == {str(shop)}


def test_the_worktrees_of_a_bare_repository_are_one_project(shop, home):
    git(home, "clone", "--bare", shop, "bare.git")
    for name in ("one", "two"):
        git(home / "bare.git", "worktree", "add", home / name)
    assert project_of(str(home / "one")) == project_of(str(home / "two")) != str(shop)


def test_other_folders_and_nested_repositories_are_projects_of_their_own(shop, home):
    git(home, "init")  # for dotfiles
    (home / "notes/old").mkdir(parents=True)
    git(shop / "api", "init")
    folders = [str(folder.resolve()) for folder in (home, home / "notes", home / "notes/old", shop / "api")]
    assert list(map(project_of, folders)) == folders


def test_a_folder_cannot_claim_to_be_a_worktree(shop, home):
    git(shop, "worktree", "add", home / "hotfix")
    (blog := home.resolve() / "blog").mkdir()
    for claim in (shop / ".git", shop / ".git/worktrees/hotfix", "\0"):
        (blog / ".git").write_text(f"gitdir: {claim}\n")
        assert project_of(str(blog)) == str(blog)


@pytest.mark.parametrize("folder", ["/a\0b", "/\ud800", "/x" * 10_000, "/" + "x" * 300])
def test_a_name_that_no_folder_can_have_is_a_project_too(folder):
    assert project_of(folder) != project_of("/")
