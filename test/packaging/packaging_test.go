// Package packaging tests the ways in which the plugin reaches a user.
package packaging

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/version"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	"sigs.k8s.io/yaml"
)

const module = "github.com/clusterset/clusterset"

// run runs a command in dir. Builds are static, as a release's are, and share the image's build cache.
func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Env = dir, slices.Concat(os.Environ(), bed.ReleaseBuild, env)
	output, err := command.Output()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if ok {
		t.Fatalf("%s: %v\n%s%s", command, err, output, exit.Stderr)
	}
	bed.Must(t, err)
	return string(output)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	bed.Must(t, err)
	return string(content)
}

// checkMainJob runs a binary on the example in dir, as the README does.
func checkMainJob(t *testing.T, binary, dir string) *bed.CoreDNS {
	t.Helper()
	corefile := strings.NewReplacer(
		"1053",
		"{dns}",
		"manifests examples",
		"manifests "+filepath.Join(dir, "examples"),
	).Replace(
		read(t, dir, "Corefile.example"),
	)
	server := bed.Launch(t, corefile, binary)
	server.AwaitStart()
	bed.Must(t, server.Check(dns.TypeA, bed.Domain("demo/web"), "243.0.61.42"))
	bed.Must(t, server.Check(dns.TypeA, bed.Domain("demo/db"), "10.1.0.10, 10.1.0.11, 10.2.0.10"))
	return server
}

func TestOneLineInPluginCfg(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	bed.Must(
		t,
		os.CopyFS(dir, os.DirFS(strings.TrimSpace(run(t, bed.Repo(), nil, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/coredns/coredns")))),
	)
	// The modules that the binary is made of, with their versions.
	modules := func() map[string]bool {
		all := map[string]bool{}
		for line := range strings.Lines(run(t, dir, nil, "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}} {{.Version}}{{end}}", ".")) {
			all[strings.TrimSpace(line)] = true
		}
		return all
	}
	before, stock := modules(), read(t, dir, "plugin.cfg")
	build := func(pluginCfg string) string {
		bed.WriteFile(t, filepath.Join(dir, "plugin.cfg"), pluginCfg)
		run(t, dir, nil, "go", "run", "directives_generate.go")
		binary := filepath.Join(t.TempDir(), "coredns")
		run(t, dir, nil, "go", "build", "-mod=mod", "-ldflags=-s -w", "-o", binary, ".")
		return binary
	}
	run(t, dir, nil, "go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+bed.Repo())

	server := checkMainJob(t, build(strings.Replace(stock, "\nkubernetes:", "\nclusterset:"+module+"\nkubernetes:", 1)), bed.Repo())
	bed.Must(t, bed.Equal("a warning", strings.Contains(server.Output(), "[WARNING]"), false))
	for used := range modules() {
		if !before[used] && used != module+" v0.0.0" {
			t.Errorf("the plugin adds or moves %s", used)
		}
	}
	checkMainJob(t, build(stock+"\nclusterset:"+module+"\n"), bed.Repo()).AwaitOutput("put its line directly before kubernetes")
}

func TestGoInstallFromGit(t *testing.T) {
	t.Parallel()
	// A repository of the working tree's own files, so that this tests what is about to be committed.
	origin, elsewhere := t.TempDir(), t.TempDir()
	git := []string{"git", "--git-dir", origin, "--work-tree", bed.Repo(), "-c", "user.name=test", "-c", "user.email=test@example.com"}
	run(t, origin, nil, "git", "init", "--bare", "--quiet")
	run(t, bed.Repo(), nil, append(git, "add", "--all")...)
	run(t, bed.Repo(), nil, append(git, "commit", "--quiet", "--message", "test")...)
	commit := strings.TrimSpace(run(t, origin, nil, "git", "rev-parse", "HEAD"))

	run(t, elsewhere, []string{
		"GOBIN=" + elsewhere, "GOPRIVATE=" + module, "GOSUMDB=off", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, "go", "install", "-ldflags=-s -w", module+"/plugin/...@"+commit)
	checkMainJob(t, filepath.Join(elsewhere, "coredns"), bed.Repo())
	bed.Must(t, bed.Equal("version", run(t, elsewhere, nil, "./kubectl-clusterset", "version"), "kubectl-clusterset "+version.Number+"\n"))
}

func TestDistArchive(t *testing.T) {
	t.Parallel()
	// Other platforms and the image would each compile everything again. `make test-image` has the image.
	run(t, bed.Repo(), []string{"PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH, "REPOSITORY=example.com/dns"}, "make", "dist", "ARCHES=")
	dist, elsewhere := bed.Repo("dist"), t.TempDir()
	suffix := fmt.Sprintf("-%s-%s-%s.tar.gz", version.Number, runtime.GOOS, runtime.GOARCH)
	checked := run(t, dist, nil, "sha256sum", "--check", "checksums.txt")
	bed.Must(t, bed.Equal("files with a checksum", strings.Count(checked, ": OK"), 7))
	for program, dependency := range map[string]string{
		"coredns":               "github.com/coredns/coredns v1.15.0",
		"clusterset-controller": "sigs.k8s.io/mcs-api v0.5.2",
		"kubectl-clusterset":    "sigs.k8s.io/mcs-api v0.5.2",
	} {
		var sbom struct {
			Packages []struct{ Name, VersionInfo string }
		}
		bed.Must(t, json.Unmarshal([]byte(read(t, dist, program+strings.Replace(suffix, ".tar.gz", ".spdx.json", 1))), &sbom))
		for _, want := range []string{program + " " + version.Number, dependency} {
			bed.Must(t, bed.Equal("the SBOM lists "+want, strings.Contains(fmt.Sprint(sbom.Packages), "{"+want+"}"), true))
		}
	}
	rendered := run(t, dist, nil, bed.Tool(t, "helm"), "template", "clusterset-"+version.Number+".tgz")
	bed.Must(t, bed.Equal("the chart has the published image", strings.Contains(rendered, "example.com/dns:"+version.Number), true))

	var krew struct {
		Spec struct {
			Platforms []struct{ URI, SHA256, Bin string }
		}
	}
	bed.Must(t, yaml.Unmarshal([]byte(read(t, dist, "clusterset.yaml")), &krew))
	plugin := krew.Spec.Platforms[0]
	bed.Must(
		t,
		bed.Equal("krew's checksum is right", strings.Contains(read(t, dist, "checksums.txt"), plugin.SHA256+"  "+path.Base(plugin.URI)), true),
	)
	run(t, elsewhere, nil, "tar", "-xzf", filepath.Join(dist, path.Base(plugin.URI)))
	bed.Must(t, bed.Equal("the kubectl plugin", run(t, elsewhere, nil, "./"+plugin.Bin, "version"), "kubectl-clusterset "+version.Number+"\n"))

	run(t, elsewhere, nil, "tar", "--strip-components=1", "-xzf", filepath.Join(dist, "clusterset"+suffix))
	checkMainJob(t, filepath.Join(elsewhere, "coredns"), elsewhere)
	controller := run(t, elsewhere, nil, "./clusterset-controller", "--version")
	bed.Must(t, bed.Equal("the controller", controller, "clusterset-controller "+version.Number+"\n"))
	got := run(t, elsewhere, nil, "./coredns", "-version")
	if !strings.HasPrefix(got, "CoreDNS-1.15.0 clusterset-"+version.Number+"\n") {
		t.Errorf("-version prints %q", got)
	}
}

func TestAlertsAndDashboard(t *testing.T) {
	t.Parallel()
	files, promtool := bed.Repo("deploy", "chart", "files"), bed.Tool(t, "promtool")
	run(t, files, nil, promtool, "check", "rules", "alerts.yaml")
	run(t, ".", nil, promtool, "test", "rules", "testdata/alerts_test.yaml")

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	bed.Must(t, json.Unmarshal([]byte(read(t, files, "dashboard.json")), &dashboard))
	grafanaVariables := strings.NewReplacer("$__rate_interval", "5m", "$__range", "6h")
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: 'panel:%d:%d', expr: %q}\n", i, j, grafanaVariables.Replace(target.Expr))
		}
	}
	run(t, ".", nil, promtool, "check", "rules", bed.WriteFile(t, filepath.Join(t.TempDir(), "rules.yaml"), rules))

	rendered := run(
		t,
		".",
		nil,
		bed.Tool(t, "helm"),
		"template",
		bed.Repo("deploy", "chart"),
		"--show-only",
		"templates/monitoring.yaml",
		"--set",
		"monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,monitoring.labels.release=prometheus,controller.enabled=true",
	)
	withoutController := run(t, ".", nil, bed.Tool(t, "helm"), "template", bed.Repo("deploy", "chart"), "--set", "monitoring.alerts=true",
		"--set", "zones={243.0.0.0/16,dns://Mesh.example.:53}")
	bed.Must(t, bed.Equal("the rules have the zone", strings.Contains(withoutController, `zone="mesh.example."`), true))
	for text, want := range map[string]bool{rendered: true, withoutController: false} {
		bed.Must(t, bed.Equal("it alerts on an absent controller", strings.Contains(text, "ClustersetControllerAbsent"), want))
		bed.Must(t, bed.Equal("it alerts on an absent plugin", strings.Contains(text, "ClustersetDNSAbsent"), true))
	}
	documents := strings.Split(rendered, "---\n")[1:]
	bed.Must(t, bed.Equal("monitoring objects", len(documents), 4))
	for _, document := range documents {
		var object struct {
			Metadata struct{ Labels map[string]string }
		}
		bed.Must(t, yaml.Unmarshal([]byte(document), &object))
		bed.Must(t, bed.Equal("the extra label", object.Metadata.Labels["release"], "prometheus"))
	}

	cluster := bed.StartCluster(t, bed.ClusterOptions{})
	cluster.InstallHub("east", "west")
	hub := cluster.MemberKubeconfig("east")
	server := cluster.Serve("cluster_id east", "service_metrics", "allocate 243.0.0.0/16", "hub "+hub)
	startController := func(in *bed.Cluster, id string) *bed.Controller {
		probes := fmt.Sprint("127.0.0.1:", bed.FreePort(t))
		return in.StartController("--cluster-id", id, "--hub-kubeconfig", cluster.MemberKubeconfig(id), "--probe-address", probes)
	}
	controller := startController(cluster, "east")
	startController(bed.StartCluster(t, bed.ClusterOptions{}), "west")
	controller.AwaitMetric(1, "member_reach", `reach="reachable"`)
	cluster.Export(bed.Service("web"), "10.1.0.1")
	server.AwaitMetric(1, "pool_used")
	controller.AwaitMetric(1, "ready_endpoints")
	cluster.CreateImports(bed.Headless("empty"))
	server.AwaitMetric(1, "no_backend", `service_name="empty"`)
	cluster.ExpectCLI(0, "drain west --here --yes")
	metrics := server.Metrics() + controller.Metrics()
	docs := read(t, bed.Repo("docs", "metrics.md"))
	name := regexp.MustCompile(`(coredns_clusterset|clusterset_controller)_\w+`)
	for _, used := range name.FindAllString(rendered, -1) {
		if !regexp.MustCompile(`(?m)^` + used + `[{ ]`).MatchString(metrics) {
			t.Errorf("there is no metric %s", used)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (?:coredns_clusterset|clusterset_controller)_(\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(docs, "`"+match[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", match[1])
		}
	}
}
