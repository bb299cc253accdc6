//go:build linux

package pods

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

const (
	// `verify --from-pod` asks for this name. The image has the machine's own BusyBox.
	busyBoxImage = "docker.io/library/busybox:1.37"
	// testdata/node/kubeadm.yaml leads to this name.
	stockImage = "localhost/coredns:v1.15.0"
)

func buildBusyBoxImage(t *testing.T) {
	t.Helper()
	busybox, context := bed.Tool(t, "busybox"), t.TempDir()
	program, err := elf.Open(busybox)
	bed.Must(t, err)
	defer program.Close()
	if program.Section(".interp") != nil {
		t.Fatalf("%s needs shared libraries, which an image lacks: install Debian's busybox-static", busybox)
	}
	bin := filepath.Join(context, "bin")
	bed.Must(t, os.Mkdir(bin, 0o755))
	bed.Run(t, exec.Command("cp", busybox, bin))
	for name := range strings.FieldsSeq(bed.Run(t, exec.Command(busybox, "--list"))) {
		if name != "busybox" {
			bed.Must(t, os.Symlink("busybox", filepath.Join(bin, name)))
		}
	}
	bed.Run(t, exec.Command("buildah", "build", "--file", "testdata/images/busybox.Dockerfile", "--tag", busyBoxImage, context))
}

func buildStockImage(t *testing.T) {
	t.Helper()
	context := t.TempDir()
	build := exec.Command("go", "build", "-C", bed.Repo(), "-ldflags=-s -w", "-o", context, "github.com/coredns/coredns")
	build.Env = append(os.Environ(), bed.ReleaseBuild...)
	bed.Run(t, build)
	bed.Run(t, exec.Command("buildah", "build", "--file", "testdata/images/coredns.Dockerfile", "--tag", stockImage, context))
}

// push stands in for a registry: it gives every node an image that buildah has.
func (w *world) push(t *testing.T, image string) {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "image.tar")
	bed.Run(t, exec.Command("buildah", "push", "--disable-compression", image, "docker-archive:"+archive+":"+image))
	for _, c := range w.clusters() {
		for _, m := range c.machines() {
			bed.Run(t, m.command(bed.Tool(t, "ctr"), "--namespace", "k8s.io", "images", "import", archive))
		}
	}
	bed.Must(t, os.Remove(archive))
}
