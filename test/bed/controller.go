package bed

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
)

// Controller is the built controller, running.
type Controller struct {
	*Process
	// address is where the controller serves its metrics and health checks.
	address string
}

// StartController runs the controller, built with the race detector, as Admin unless the flags say otherwise.
func (c *Cluster) StartController(flags ...string) *Controller {
	c.t.Helper()
	return c.LaunchController(Build(c.t, "plugin/clusterset-controller", true), flags...)
}

// LaunchController is StartController for a given binary.
func (c *Cluster) LaunchController(binary string, flags ...string) *Controller {
	c.t.Helper()
	address := fmt.Sprint("127.0.0.1:", FreePort(c.t))
	args := slices.Concat([]string{"--kubeconfig", c.Kubeconfig}, flags, []string{"--metrics-address", address, "--health-address", address})
	return &Controller{Start(c.t, exec.Command(binary, args...)), address}
}

// Ready asks the readiness probe.
func (c *Controller) Ready() bool {
	_, status := Get("http://" + c.address + "/readyz")
	return status == http.StatusOK
}

// Metrics returns the text that Prometheus would scrape.
func (c *Controller) Metrics() string {
	text, _ := Get("http://" + c.address + "/metrics")
	return text
}

// AwaitMetric waits until the series of that name, without its prefix, that have all the labels add up to the value.
func (c *Controller) AwaitMetric(want float64, name string, labels ...string) {
	c.t.Helper()
	Eventually(c.t, func() error {
		return Equal(fmt.Sprint(name, labels), SumMetric(c.Metrics(), "clusterset_controller_"+name, labels...), want)
	})
}
