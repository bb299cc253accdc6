//go:build linux

package node

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// UseBuildah gives buildah a store of the test's own, and has it work without a container runtime. It returns the program's path.
func UseBuildah(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	settings := fmt.Sprintf("[storage]\ndriver = 'vfs'\ngraphroot = '%[1]s/graph'\nrunroot = '%[1]s/run'\n", dir)
	t.Setenv("CONTAINERS_STORAGE_CONF", bed.WriteFile(t, filepath.Join(dir, "storage.conf"), settings))
	t.Setenv("BUILDAH_ISOLATION", "chroot")
	// `make image` reads ENGINE.
	t.Setenv("ENGINE", "buildah")
	return bed.Tool(t, "buildah")
}
