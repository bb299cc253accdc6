package bed

import (
	"os/exec"
	"path/filepath"
)

// Checkout returns a folder with the repository's files as a commit had them.
func Checkout(t T, commit string) string {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "source.tar")
	output, err := exec.Command("git", "-C", Repo(), "archive", "-o", archive, commit).CombinedOutput()
	if err != nil {
		t.Fatalf("this test needs the commit %s: clone the repository with its history, or run `git fetch --unshallow`\n%s", commit, output)
	}
	dir := t.TempDir()
	Run(t, exec.Command("tar", "-C", dir, "-xf", archive))
	return dir
}
