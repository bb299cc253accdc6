package traffic

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

var (
	http  = model.Port{Name: "http", Protocol: "TCP", Number: 80}
	admin = model.Port{Name: "admin", Protocol: "TCP", Number: 81}
)

// sliceOf reads "CLUSTER WORD...". A word is a port's name, or one of v6, unready, nodeless, empty, lost and service-ips.
func sliceOf(text string) *model.Slice {
	words := strings.Fields(text)
	has := func(word string) bool { return slices.Contains(words, word) }
	slice := &model.Slice{Key: model.Key{Name: text}, Cluster: words[0], PortsLost: has("lost"), ServiceIPs: has("service-ips")}
	endpoint := model.Endpoint{Addr: netip.MustParseAddr("10.0.0.1"), Ready: !has("unready"), Place: model.PlaceOf("node", "")}
	if has("v6") {
		slice.Family = model.IPv6
		endpoint.Addr = netip.MustParseAddr("fd00::1")
	}
	if has("nodeless") {
		endpoint.Place = model.Place{}
	}
	if !has("empty") {
		slice.Endpoints = []model.Endpoint{endpoint}
	}
	for _, port := range []model.Port{http, admin} {
		if has(port.Name) {
			slice.Ports = append(slice.Ports, port)
		}
	}
	return slice
}

// serviceOf reads slices with commas between. The words in kind are headless, prefer-local, node-only, admin and portless.
func serviceOf(kind, members, all string) model.Service {
	has := func(word string) bool { return slices.Contains(strings.Fields(kind), word) }
	service := model.Service{Import: &model.Import{
		Headless: has("headless"),
		Ports:    []model.Port{http},
		Members:  model.ParseMembers(members),
		Traffic:  model.Traffic{NodeOnly: has("node-only")},
	}}
	if has("prefer-local") {
		service.Import.Traffic.Prefer = "local"
	}
	if has("admin") {
		service.Import.Ports = []model.Port{http, admin}
	}
	if has("portless") {
		service.Import.Ports = nil
	}
	for text := range strings.SplitSeq(all, ",") {
		if text != "" {
			service.Slices = append(service.Slices, sliceOf(text))
		}
	}
	return service
}

func TestDecideInEast(t *testing.T) {
	t.Parallel()
	const both = "east http, west http"
	for name, test := range map[string]struct {
		kind, members, slices string
		// gets has the clusters in A and AAAA answers, and the ports that each gets.
		gets string
		// verdicts has each cluster's reason and its number of ready endpoints.
		verdicts string
	}{
		"all live":                 {"headless", "", both, "east east:http west west:http", "chosen 1, chosen 1"},
		"a clusterset IP":          {"", "", both, "east:http west:http", "chosen 1, chosen 1"},
		"silent":                   {"headless", "west=silent", both, "east east:http", "chosen 1, unhealthy 1"},
		"drained, and our own":     {"headless", "east=drained", both, "west west:http", "drained 1, chosen 1"},
		"a sole exporter":          {"headless", "west=silent", "west http", "west west:http", "last_resort 1"},
		"all silent":               {"", "east=silent,west=silent", both, "east:http west:http", "last_resort 1, last_resort 1"},
		"drained before silent":    {"", "east=drained,west=silent", both, "east:http", "last_resort 1, unhealthy 1"},
		"disconnected":             {"", "west=disconnected", both, "east:http", "chosen 1, unhealthy 1"},
		"that, before drained":     {"", "east=drained,west=disconnected", both, "west:http", "drained 1, last_resort 1"},
		"drained before cut off":   {"", "east=drained,west=unreachable", both, "east:http", "last_resort 1, unhealthy 1"},
		"silent, and cut off":      {"", "east=silent,west=unreachable", both, "west:http", "unhealthy 1, last_resort 1"},
		"dead and drained is last": {"", "east=silent,west=drained,west=unreachable", both, "east:http", "last_resort 1, drained 1"},
		"stale, and preferred":     {"prefer-local", "east=disconnected", both, "east:http", "chosen 1, not_preferred 1"},
		"an unknown state":         {"", "west=dozing,,=", both, "east:http west:http", "chosen 1, chosen 1"},
		"nothing else is ready":    {"", "west=silent", "east http unready, west http", "east:http west:http", "none_ready 0, last_resort 1"},
		"no pods at all":           {"", "", "east empty lost, west http", "west:http", "none_ready 0, chosen 1"},
		"a family of its own":      {"headless", "west=silent", "east http, west http v6", "east east:http west west:http", "chosen 1, last_resort 1"},
		"a port of its own":        {"headless", "west=drained", "east http, west http admin", "east east:http west:admin", "chosen 1, last_resort 1"},
		"a port that none imports": {"", "west=drained", "east http, west http admin", "east:http west:admin", "chosen 1, drained 1"},
		"only such a port":         {"", "", "east http, west admin", "east:http west:admin", "chosen 1, no_port 0"},
		"local first":              {"headless prefer-local", "", both, "east east:http", "chosen 1, not_preferred 1"},
		"local first, and drained": {"prefer-local", "east=drained", both, "west:http", "drained 1, chosen 1"},
		"local first, and unready": {"prefer-local", "", "east http unready, west http", "east:http west:http", "none_ready 0, chosen 1"},
		"its ports lost":           {"headless", "", "east lost, west http", "west west:http", "no_port 0, chosen 1"},
		"lost, the other drained":  {"headless prefer-local", "west=drained", "east lost, west http", "west west:http", "no_port 0, last_resort 1"},
		"lost, and alone":          {"headless", "", "east lost", "east", "chosen 1"},
		"lost, behind a proxy":     {"", "", "east lost", "", "no_port 0"},
		"nothing to lose":          {"headless portless", "", "east lost, west lost", "east west", "chosen 1, chosen 1"},
		"another controller's":     {"headless", "", "east, west http", "east west west:http", "chosen 1, chosen 1"},
		"clients that stay local":  {"node-only", "east=drained", both, "east:http west:http", "own_nodes 1, other_nodes 1"},
		"local, and only remote":   {"node-only", "", "west http", "west:http", "other_nodes 1"},
		"Service IPs, ours first":  {"", "", "east http service-ips, west http service-ips", "east east:http", "chosen 1, not_preferred 1"},
		"Service IPs, ours down": {
			"", "", "east service-ips unready, north, west service-ips", "east west", "none_ready 0, no_port 0, chosen 1",
		},
	} {
		service := serviceOf(test.kind, test.members, test.slices)
		decision := Decide(service, "east")
		var gets, verdicts []string
		for _, slice := range service.Slices {
			if decision.InAnswers(slice) {
				gets = append(gets, slice.Cluster)
			}
			for _, port := range decision.Ports(slice) {
				gets = append(gets, slice.Cluster+":"+port.Name)
			}
		}
		for _, verdict := range decision.Verdicts() {
			verdicts = append(verdicts, fmt.Sprint(verdict.Reason, " ", verdict.Ready))
		}
		if strings.Join(gets, " ") != test.gets || strings.Join(verdicts, ", ") != test.verdicts {
			t.Errorf("%s: got %q and %q, want %q and %q", name, gets, verdicts, test.gets, test.verdicts)
		}
	}
}

func TestNoBackendInEast(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		kind, addrs, slices string
		want                string
		whole               bool
	}{
		{"", "243.0.0.1", "west http", "", false},
		{"", "", "", "", false},
		{"", "243.0.0.1", "", "no EndpointSlice was imported", true},
		{"portless", "243.0.0.1", "west http", "has no ports", true},
		{"", "243.0.0.1", "west http unready", "no IPv4 endpoint is ready for port 80", true},
		{"admin", "243.0.0.1", "west http", `no IPv4 slice has a TCP port named "admin"`, false},
		{"", "243.0.0.1,fd00::1", "west http", "no IPv6 slice", false},
		{"node-only", "243.0.0.1", "west http", "internalTrafficPolicy is Local", true},
		{"node-only", "243.0.0.1", "east http nodeless", "internalTrafficPolicy is Local", true},
		{"node-only", "243.0.0.1", "east http, west http", "", false},
	} {
		why, whole := Decide(serviceOf(test.kind, "", test.slices), "east").NoBackend(model.SplitAddrs(test.addrs))
		if !strings.Contains(why, test.want) || (why == "") != (test.want == "") || whole != test.whole {
			t.Errorf("%+v: got %q, %t", test, why, whole)
		}
	}
}
