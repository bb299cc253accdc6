package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/traffic"

	corev1 "k8s.io/api/core/v1"
)

// mostEndpoints bounds the connections to one cluster's endpoints.
const mostEndpoints = 50

// connectScript takes pairs of a host and a port, and prints a line for each. It sends no data. It tries a second time, because a
// NetworkPolicy may admit a new pod only after a moment.
const connectScript = `connect() { nc -w 2 "$1" "$2" -e true 2>&1; }
while [ $# -gt 0 ]; do
  if why=$(connect "$1" "$2" || { sleep 1; connect "$1" "$2"; }); then echo "$1 $2 ok"
  else echo "$1 $2 failed" $(echo "$why" | tail -n 1); fi &
  shift 2
done
wait`

// Destination is the addresses that one check connects to.
type Destination struct {
	// Name completes "a pod connects to ...".
	Name    string
	Targets []Target
}

func (d Destination) String() string {
	names := make([]string, len(d.Targets))
	for i, target := range d.Targets {
		names[i] = target.String()
	}
	return d.Name + ": " + output.JoinSome(names, ", ")
}

// Target is a host, by name or address, and a TCP port.
type Target struct {
	Host string
	Port uint16
}

func (t Target) String() string { return net.JoinHostPort(t.Host, fmt.Sprint(t.Port)) }

// Destinations lists a service's name and addresses, and then each cluster's endpoints. It also says what that leaves out.
func Destinations(service model.Service, decision traffic.Decision, domain string) (all []Destination, skipped []string) {
	own := Destination{Name: "the service"}
	for _, port := range service.Import.Ports {
		switch {
		case port.Protocol != string(corev1.ProtocolTCP):
			skipped = append(skipped, fmt.Sprintf("the %s port %d, as only TCP has connections to try", port.Protocol, port.Number))
		case service.Import.Headless:
			// A client of a headless service connects to a pod itself, on the pod's own port.
			own.Targets = append(own.Targets, Target{domain, podPort(service, decision, port)})
		default:
			for _, host := range append([]string{domain}, model.AddrStrings(service.Addrs())...) {
				own.Targets = append(own.Targets, Target{host, port.Number})
			}
		}
	}
	if len(own.Targets) > 0 {
		all = append(all, own)
	}
	byCluster := endpointsByCluster(service)
	for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
		targets, name := byCluster[cluster], cmp.Or(cluster, "an unknown cluster")
		all = append(all, Destination{"the endpoints in " + name, targets[:min(len(targets), mostEndpoints)]})
		if len(targets) > mostEndpoints {
			skipped = append(skipped, fmt.Sprintf("%d endpoints in %s, past the limit of %d", len(targets)-mostEndpoints, name, mostEndpoints))
		}
	}
	return all, skipped
}

// podPort returns the number that a port has on the pods which DNS answers with.
func podPort(service model.Service, decision traffic.Decision, port model.Port) uint16 {
	for _, slice := range service.Slices {
		for _, own := range slice.Ports {
			if decision.InAnswers(slice) && own.Name == port.Name && own.Protocol == port.Protocol {
				return own.Number
			}
		}
	}
	return port.Number
}

// endpointsByCluster returns each TCP port of the endpoints that were exported as ready, whether or not their cluster gets traffic.
func endpointsByCluster(service model.Service) map[string][]Target {
	byCluster := map[string][]Target{}
	for _, slice := range service.Slices {
		for _, endpoint := range slice.Endpoints {
			isReady := service.Ready(slice, endpoint) || slices.Contains(slice.Failing, endpoint.Addr)
			for _, port := range slice.Ports {
				if isReady && !endpoint.Secondary && port.Protocol == string(corev1.ProtocolTCP) {
					byCluster[slice.Cluster] = append(byCluster[slice.Cluster], Target{endpoint.Addr.String(), port.Number})
				}
			}
		}
	}
	return byCluster
}

// Connect tries the destinations from a pod in the Cluster's namespace. A failed check is in the result, and is not an error.
// It removes the pod even if ctx has ended.
func (v *Verifier) Connect(ctx context.Context, all []Destination) ([]Check, error) {
	v.name = randomName()
	err := v.connect(ctx, all)
	if errors.Is(err, errFailed) {
		err = nil
	}
	return v.checks, errors.Join(err, v.made.deleteAll(ctx))
}

func (v *Verifier) connect(ctx context.Context, all []Destination) error {
	args := []string{"connect"}
	for _, destination := range all {
		for _, target := range destination.Targets {
			args = append(args, target.Host, fmt.Sprint(target.Port))
		}
	}
	if err := v.createPod(ctx, v.Labels, connectScript, args...); err != nil {
		return err
	}
	_, err := v.await(ctx, "a pod runs in the namespace "+v.Cluster.Namespace, func(ctx context.Context) (string, error) {
		pod, err := v.endedPod(ctx)
		if err != nil {
			return "", err
		}
		return "on the node " + pod.Spec.NodeName, nil
	})
	if err != nil {
		return err
	}
	log, err := v.podLog(ctx)
	if err != nil {
		return fmt.Errorf("reading the pod's log, which has the results: %w", err)
	}
	for _, destination := range all {
		detail, failure := destination.judge(log)
		v.record("it connects to "+destination.Name, detail, failure)
	}
	return nil
}

// judge reads a destination's results from what connectScript has printed. A target without a result has failed.
func (d Destination) judge(log string) (detail string, failure error) {
	var passed, failed []string
	for _, target := range d.Targets {
		_, result, _ := strings.Cut("\n"+log, fmt.Sprintf("\n%s %d ", target.Host, target.Port))
		result, _, _ = strings.Cut(result, "\n")
		if result == "ok" {
			passed = append(passed, target.String())
			continue
		}
		// nc ends its message with the cause, such as "Connection refused".
		why := strings.TrimSpace(strings.TrimPrefix(result[strings.LastIndex(result, ": ")+1:], "failed"))
		failed = append(failed, fmt.Sprintf("%s (%.100s)", target, cmp.Or(why, "no result")))
	}
	if len(failed) > 0 {
		return "", fmt.Errorf("%d of %d fail: %s", len(failed), len(d.Targets), strings.Join(failed, ", "))
	}
	return output.JoinSome(passed, ", "), nil
}
