//go:build linux

// Package image builds the container image with buildah and runs it. It needs root.
package image

import (
	"cmp"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/model/version"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"

	"github.com/miekg/dns"
)

func TestMain(m *testing.M) { node.Main(m) }

func TestImageCanReplaceTheStockOne(t *testing.T) {
	const image = "localhost/clusterset:test"
	buildah := node.UseBuildah(t)
	run := func(args ...string) string { return strings.TrimSpace(bed.Run(t, exec.Command(buildah, args...))) }
	build := exec.Command("make", "-C", bed.Repo(), "image", "IMAGE="+image)
	build.Env = append(os.Environ(), bed.ReleaseBuild...)
	bed.Run(t, build)

	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	// `make image` reads ARCHES in the same way.
	for arch := range strings.FieldsSeq(cmp.Or(os.Getenv("ARCHES"), "amd64 arm64")) {
		config := run(
			"inspect",
			"--type",
			"image",
			"--format",
			"{{.OCIv1.Architecture}} {{.OCIv1.Config.User}} {{.OCIv1.Config.Entrypoint}}",
			image+"-"+arch,
		)
		bed.Must(t, bed.Equal("configuration", config, arch+" 65532:65532 [/coredns]"))
		root := run("mount", run("from", "--quiet", "--pull-never", "--arch", arch, image+"-"+arch))
		binary, err := elf.Open(filepath.Join(root, "coredns"))
		bed.Must(t, err)
		if binary.Machine != machines[arch] || binary.Section(".interp") != nil {
			t.Errorf("the %s binary is for %s, or is not static", arch, binary.Machine)
		}
		bed.Must(t, binary.Close())
		roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
		bed.Must(t, err)
		bed.Must(t, bed.Equal("CA roots", strings.Contains(string(roots), "BEGIN CERTIFICATE"), true))
	}

	controller := run("run", run("from", "--quiet", "--pull-never", image), "/clusterset-controller", "--version")
	bed.Must(t, bed.Equal("the controller", controller, "clusterset-controller "+version.Number))

	// As kubeadm runs it: not root, on port 53, with one capability.
	mounted := t.TempDir()
	bed.Must(t, os.CopyFS(mounted, os.DirFS(bed.Repo("examples"))))
	bed.Must(
		t,
		os.WriteFile(
			filepath.Join(mounted, "Corefile"),
			[]byte(".:53 {\nclusterset {\nmanifests /etc/coredns\nallocate 243.0.0.0/16\n}\n}\n"),
			0o644,
		),
	)
	bed.Must(t, os.Chmod(mounted, 0o755))
	bed.Start(t, exec.Command(buildah, "run", "--volume", mounted+":/etc/coredns:ro", "--cap-add", "CAP_NET_BIND_SERVICE",
		run("from", "--quiet", "--pull-never", image), "/coredns", "-conf", "/etc/coredns/Corefile")).AwaitOutput("clusterset-")
	reply, err := bed.Exchange("127.0.0.1:53", bed.Question{Type: dns.TypeA, Name: bed.Domain("demo/web")})
	bed.Must(t, err)
	bed.Must(t, bed.Equal("the answer", cases.Result(reply), "243.0.61.42"))
}
