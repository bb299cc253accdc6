//go:build linux

package node

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// cgroupRoot returns where version 2 of cgroups is mounted, alone or beside version 1. It is empty if there is none.
func cgroupRoot() string {
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err == nil {
			return root
		}
	}
	return ""
}

// NewCgroup returns an open cgroup to start processes in. Main removes it, and all that was made below it.
func NewCgroup(t testing.TB) *os.File {
	t.Helper()
	root := cgroupRoot()
	if root == "" {
		t.Fatal("this test needs version 2 of cgroups, at /sys/fs/cgroup or /sys/fs/cgroup/unified")
	}
	parent := filepath.Join(root, os.Getenv(runVariable))
	bed.Must(t, os.MkdirAll(parent, 0o755))
	path, err := os.MkdirTemp(parent, "")
	bed.Must(t, err)
	cgroup, err := os.Open(path)
	bed.Must(t, err)
	t.Cleanup(func() { _ = cgroup.Close() })
	return cgroup
}

// removeCgroups removes a run's cgroups, the deepest first. Their processes must have ended.
func removeCgroups(run string) error {
	root := cgroupRoot()
	if root == "" {
		return nil
	}
	var cgroups []string
	err := filepath.WalkDir(filepath.Join(root, run), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			cgroups = append(cgroups, path)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, cgroup := range slices.Backward(cgroups) {
		err = errors.Join(err, os.Remove(cgroup))
	}
	return err
}
