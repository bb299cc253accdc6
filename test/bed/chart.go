package bed

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// ChartNamespace is where the tests install the chart.
const ChartNamespace = "clusterset"

// Helm returns a helm command.
func Helm(t T, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.Command(Tool(t, "helm"), args...)
	command.Env = append(os.Environ(), "HELM_CACHE_HOME="+t.TempDir())
	return command
}

// InstallChart installs or upgrades the release clusterset.
func (c *Cluster) InstallChart(values ...string) string {
	c.t.Helper()
	command := Helm(c.t, "upgrade", "--install", "--reset-values", "clusterset", Repo("deploy", "chart"),
		"--kubeconfig", c.Kubeconfig, "--namespace", ChartNamespace, "--create-namespace")
	for _, value := range values {
		command.Args = append(command.Args, "--set", value)
	}
	return Run(c.t, command)
}

// InstallHub makes the cluster a hub with an account for each member, by applying what `invite --dry-run` prints.
func (c *Cluster) InstallHub(members ...string) {
	c.t.Helper()
	for _, member := range members {
		objects, _ := c.Document("invite " + member + " --hub-namespace " + ChartNamespace + " --dry-run -o yaml")
		c.Apply(objects)
	}
}

// AccountKubeconfig returns the path of a kubeconfig with the token and namespace that a pod of that ServiceAccount would have.
func (c *Cluster) AccountKubeconfig(namespace, account string) string {
	c.t.Helper()
	return c.KubeconfigFor(Login{Token: strings.TrimSpace(c.Kubectl("create", "token", "-n", namespace, account)), Namespace: namespace})
}

// MemberKubeconfig returns the path of a member's credential for a hub that InstallHub made.
func (c *Cluster) MemberKubeconfig(member string) string {
	c.t.Helper()
	return c.AccountKubeconfig(ChartNamespace, "clusterset-member-"+member)
}

// RunChartController runs the controller with its Deployment's arguments and account, and the hub's kubeconfig in place of its Secret.
func (c *Cluster) RunChartController(hubKubeconfig string) *Controller {
	c.t.Helper()
	const name = "clusterset-controller"
	text := c.Kubectl("get", "deployment", "-n", ChartNamespace, name, "-o", "jsonpath={.spec.template.spec.containers[0].args}")
	var args []string
	Must(c.t, json.Unmarshal([]byte(strings.ReplaceAll(text, "/etc/clusterset/hub/kubeconfig", hubKubeconfig)), &args))
	// The flags for probes need a pod's address, which a plain process lacks.
	args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--probe-") })
	return c.StartController(append(args, "--kubeconfig", c.AccountKubeconfig(ChartNamespace, name))...)
}
