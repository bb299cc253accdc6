package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
)

// awaitCLI runs a command line until its output matches a pattern.
func (o operator) awaitCLI(line, pattern string) {
	o.t.Helper()
	bed.Eventually(o.t, func() error {
		output, _ := o.CLICommand(strings.Fields(line)...).CombinedOutput()
		if !regexp.MustCompile(pattern).Match(output) {
			return fmt.Errorf("%s: the output lacks %q:\n%s", line, pattern, output)
		}
		return nil
	})
}

// setSliceQuota does the quota controller's job too, which is to fill in the status.
func (o operator) setSliceQuota(namespace string, used, hard int) {
	const limit = `{"count/endpointslices.discovery.k8s.io":"%d"}`
	o.Apply(
		fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight, namespace: %s}, spec: {hard: "+limit+"}}", namespace, hard),
	)
	status := fmt.Sprintf(`{"status":{"hard":`+limit+`,"used":`+limit+`}}`, hard, used)
	o.Kubectl("patch", "resourcequota", "tight", "-n", namespace, "--subresource=status", "--type=merge", "-p", status)
}

// The cluster is the member west, and its own hub. Its controller reaches the hub over a link that can be cut.
func TestTheCommandsReportEachFaultOnceAndTruly(t *testing.T) {
	t.Parallel()
	o := newOperator(t, bed.ClusterOptions{})
	server := o.deploy("allocate.mode=service", "clusterID=west")
	o.ExpectCLI(0, "enable --yes")
	link := o.NewLink()
	controller := o.StartController("--cluster-id", "west", "--hub-kubeconfig", o.KubeconfigFor(bed.Login{Server: link.Addr}))
	for _, name := range []string{"web", "cart"} {
		o.Export(bed.Service(name), "10.2.0.1")
	}
	o.awaitCLI("status --no-headers", `^default +cart .* west:1 +Serving\ndefault +web .* Serving\n$`)
	// The note is there because this controller does not run in the chart's namespace.
	const oneProblem = `^NOTE .access.: the plugin does not watch.*\n.*\nPROBLEM [^\n]*%s[^\n]*\n +Fix: [^\n]*\n$`

	bed.Step(t, "the lists take the flags of kubectl get")
	o.Kubectl("label", "serviceimport", "web", "tier=front")
	o.ExpectCLI(0, "status -o name -l tier!=front", `^serviceimport.multicluster.x-k8s.io/cart\n`)
	o.ExpectCLI(0, "members -l cluster=west -o jsonpath={.members[*].exports}", "^2$")
	watch := bed.Start(t, o.CLICommand("status", "-w", "-n", "other"))
	watch.AwaitOutput("STATE\n")
	testCompletion(t, o)

	bed.Step(t, "another controller's import: it has only remote pods and a Local policy, and then a cluster without its port")
	o.CreateNamespace("other")
	agent := bed.Import("other/agent")
	agent.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
	o.CreateImports(agent)
	o.PutSlices(bed.Slice("other/agent", "east", 0, bed.Placed("10.1.1.40", "n1", "a")))
	o.awaitCLI("status agent.other", "east:1 +NoBackend")
	o.ExpectCLI(0, "explain agent.other", "Warning: .* internalTrafficPolicy is Local", "Members: east is live, and left out as internal")
	watch.AwaitOutput("NoBackend")
	misnamed := bed.Slice("other/agent", "east", 0, bed.Placed("10.1.1.40", "n1", "a"))
	misnamed.Ports[0].Name = new("admin")
	o.PutSlices(misnamed, bed.Slice("other/agent", "west", 0, bed.Placed("10.2.1.40", "node", "a")))
	o.awaitCLI("status agent.other", "east:0,west:1 +Serving")
	o.DeleteImport("other/agent")
	watch.AwaitOutput("Deleted")
	watch.Signal(os.Interrupt)
	bed.Must(t, bed.Equal("the watch's exit code and headers", fmt.Sprint(watch.Wait(), strings.Count(watch.Output(), "STATE")), "0 1"))

	bed.Step(t, "a quota refuses the controller's slices for two imports, and the plugin's copies for two more")
	o.CreateNamespace("full")
	for _, name := range []string{"full/a", "full/b"} {
		o.CreateService(bed.Service(name))
		o.PutSlices(bed.OwnSlice(name, 0, bed.Endpoints("10.2.0.2", 0, 1)...))
	}
	for _, name := range []string{"full/c", "full/d"} {
		o.PutSlices(bed.Slice(name, "east", 0, bed.Endpoints("10.1.0.2", 0, 1)...))
	}
	o.setSliceQuota("full", 4, 4)
	o.CreateExport("full/a")
	o.CreateExport("full/b")
	o.CreateImports(bed.Import("full/c"), bed.Import("full/d"))
	o.awaitCLI("status -n full --no-headers", `^(.* NoBackend\n){4}$`)
	o.ExpectCLI(0, "explain a.full", "Warning: .* ResourceQuota full/tight")
	o.ExpectCLI(0, "explain c.full", "Warning: .* ResourceQuota full/tight", "edit resourcequota tight")
	o.ExpectCLI(1, "diagnose", fmt.Sprintf(oneProblem, "ResourceQuota full/tight .* affects 4 services"))
	o.setSliceQuota("full", 4, 20)
	o.awaitCLI("status -n full --no-headers", `^(.* Serving\n){4}$`)

	bed.Step(t, "gather collects the cluster state")
	state := o.Gathered("clusterset-gather/objects/cluster-state.yaml")
	bed.Must(t, bed.Equal("the archive has it", strings.Contains(state, "name: "+marks.ClusterState), true))

	bed.Step(t, "the hub is cut off")
	link.Cut()
	o.AwaitReportedFault(credential.Unreachable)
	o.AwaitCondition("web", "HubUnavailable True")
	o.ExpectCLI(1, "diagnose", fmt.Sprintf(oneProblem, "the hub cannot be reached.* affects"))
	o.ExpectCLI(0, "explain web", "Warning: the controller says that the hub cannot be reached")
	link.Mend()
	o.AwaitReportedFault("")

	bed.Step(t, "the controller dies, and then the allocator stops")
	controller.Kill()
	o.awaitCLI("status", `(?s)web +Unknown.*west +unknown`)
	said := o.ExpectCLI(1, "explain web", "Warning: no replica of the controller", "Export: Unknown", "Members: west is unknown")
	bed.Must(t, bed.Equal("it says Exported or live", regexp.MustCompile("Exported|live").MatchString(said), false))
	o.ExpectCLI(1, "diagnose", fmt.Sprintf(oneProblem, "Lease clusterset-controller; this affects 4 services"))
	server.Stop()
	o.ExpectCLI(0, "explain c.full", "Warning: .* may be out of date: no replica of the plugin holds the Lease")

	bed.Step(t, "a derived Service is deleted, and no allocator is there to correct the routing status")
	derived := marks.DerivedKey(bed.Key("full/c")).Name
	o.Kubectl("delete", "service", "-n", "full", derived)
	o.ExpectCLI(0, "status -n full --no-headers", "full +c .* NotRouted\nfull +d .* OutOfDate")
	o.ExpectCLI(
		0,
		"explain c.full",
		"Warning: no Service routes .*, as its Service "+derived+" is gone",
		"Fix: check that the plugin's pods run",
	)
}

// testCompletion asks for completions as a shell does. It runs kubectl, which runs the link kubectl_complete-clusterset.
func testCompletion(t *testing.T, o operator) {
	t.Helper()
	programs := t.TempDir()
	for _, name := range []string{"kubectl-clusterset", "kubectl_complete-clusterset"} {
		bed.Must(t, os.Symlink(bed.Build(t, "plugin/kubectl-clusterset", true), filepath.Join(programs, name)))
	}
	for typed, want := range map[string]string{
		"und":                "undrain",
		"status --no-h":      "--no-headers",
		"status -o y":        "yaml",
		"members --context ": "test",
		"status -n kube-s":   "kube-system",
		"explain ":           "cart web",
		"--yes drain ":       "west",
	} {
		command := exec.Command(bed.Tool(t, "kubectl"), append([]string{"__completeNoDesc", "clusterset"}, strings.Split(typed, " ")...)...)
		command.Env = slices.Concat(o.CLICommand().Env, []string{"PATH=" + programs})
		offered, err := command.Output()
		bed.Must(t, err)
		bed.Must(t, bed.Equal("the completion of "+typed, strings.Join(strings.Fields(string(offered)), " "), want+" :4"))
	}
}
