package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/answer"

	"github.com/coredns/caddy/caddyfile"
)

func parse(text string, blockKeys ...string) (*Config, error) {
	return Parse(new(caddyfile.NewDispenser("Corefile", strings.NewReader(text))), blockKeys)
}

const everything = `clusterset Example.ORG 10.0.0.0/8 {
	kubeconfig file context
	namespaces a b
	namespaces c
	labels tier in (web, db), !hidden
	ttl 0
	max_answers 8
	fallthrough
	startup_timeout 1m
	cluster_id East.Prod
	allocate 243.0.0.0/16 fd00:243::/64
	opt_in
	quarantine 0s
	hub hub-file
	locality
	prefer local, cluster=west cluster=north
	submariner_gateways
}`

func TestOptionsAreRead(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"clusterset": "[clusterset.local.] { } [] <nil>;<nil>;;false 5 0 [] 5s  false  false 1h0m0s { } false",
		everything: "[example.org. 10.in-addr.arpa.] {file context} [a b c] <nil>;!hidden,tier in (db,web);local, cluster=west, cluster=north;true " +
			"0 8 [.] 1m0s east.prod true 243.0.0.0/16 fd00:243::/64 true 0s {hub-file } true",
	} {
		c, err := parse(text, ".:53")
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintln(
			c.Zones,
			c.Cluster,
			c.Filter,
			c.TTL,
			c.MaxAnswers,
			c.Fall.Zones,
			c.StartupTimeout,
			c.ClusterID,
			c.Allocate,
			c.Pool,
			c.OptIn,
			c.Quarantine,
			c.Hub,
			c.Locality,
		)
		if got != want+"\n" {
			t.Errorf("got  %swant %s", got, want)
		}
	}
}

// In each of these blocks, the last line is the one with the mistake.
var wrongBlocks = map[string]string{
	"tll 5":                   `unknown option "tll": the options are kubeconfig,`,
	"ttl":                     "write `ttl SECONDS`",
	"ttl 3601":                "from 0 to 3600",
	"ttl 1\nttl 2":            "already given on line 2",
	"max_answers 0":           "from 1 to 65535",
	"route":                   "needs `allocate CIDR...`",
	"allocate service\nroute": "routes already",
	"manifests x\nallocate 243.0.0.0/16\nroute": "needs an API server",
	"shortcut a b":                             "write `shortcut [CLUSTER_DOMAIN]`",
	"shortcut a..b":                            "not a cluster's domain",
	"shortcut in-addr.arpa":                    "not a cluster's domain",
	"shortcut local":                           "in or around one of the plugin's zones",
	"prefer ,":                                 "it has no tier",
	"prefer region":                            "is a property",
	"manifests x\nsubmariner_gateways":         "needs an API server",
	"locality on":                              "write `locality`",
	"locality {":                               "write `locality`",
	`state ""`:                                 "write `state DIR`",
	"startup_timeout 5":                        "with its unit",
	"cluster_id a.b.c":                         "one or two DNS labels",
	"namespaces a,b":                           "with spaces between",
	"labels a in b":                            "write a label selector",
	"fallthrough a..b":                         "not a zone",
	"namespaces a\nnamespace_labels b":         "keep one",
	"kubeconfig a\nmanifests b":                "keep one",
	"allocate 243.0.0.1/16":                    "write 243.0.0.0/16",
	"allocate 243.0.0.0":                       "not a CIDR",
	"allocate 243.0.0.0/31":                    "no address to give",
	"allocate 224.0.0.0/3":                     "clients cannot reach",
	"allocate 243.0.0.0/16 243.0.1.0/24":       "list each address once",
	"allocate service 243.0.0.0/16":            "service stands alone",
	"opt_in":                                   "needs allocate",
	"quarantine 1h":                            "needs `allocate CIDR...`",
	"allocate service\nquarantine 1h":          "frees addresses at once",
	"allocate service\ncluster_id a\nhub file": "cannot go with `allocate service`",
	"allocate 243.0.0.0/16\nhub file":          "add `cluster_id ID`",
	"manifests a\nallocate service":            "needs an API server",
}

func TestErrorsGiveTheLineAndTheFix(t *testing.T) {
	t.Parallel()
	expect := func(text, block string, line int, want string) {
		_, err := parse(text, block)
		if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("Corefile:%d ", line)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want line %d and %q", text, err, line, want)
		}
	}
	for block, want := range wrongBlocks {
		expect("clusterset {\n"+block+"\n}", ".", 2+strings.Count(block, "\n"), want)
	}
	expect("clusterset", "cluster.local:53", 1, "never receives queries for clusterset.local.")
	expect("clusterset clusterset.local ip6.arpa", "clusterset.local", 1, "never receives queries for ip6.arpa.")
	expect("clusterset .", ".", 1, "cannot be a zone")
	expect("clusterset in-addr.arpa", ".", 1, "list clusterset.local too")
	expect("clusterset\nclusterset", ".", 2, "appears twice")
}

func FuzzParse(f *testing.F) {
	f.Add(everything)
	for block := range wrongBlocks {
		f.Add("clusterset {\n" + block + "\n}")
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse(text, ".:53")
		if err != nil {
			if !strings.HasPrefix(err.Error(), "Corefile:") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		options := answer.NewZones(c.Zones).CacheOptions(c.ClusterID, c.ClusterNames)
		if options.ZoneBytes < 2 || options.ZoneBytes > maxZoneBytes || len(answer.NewZones(c.Zones)) == 0 {
			t.Fatalf("accepted the zones %q", c.Zones)
		}
	})
}

func TestTheShortcutNeedsABlockThatGetsTheClustersNames(t *testing.T) {
	t.Parallel()
	const text = "clusterset {\nshortcut K8s.Example\n}"
	c, err := parse(text, "clusterset.local", "k8s.example:53")
	if err != nil || c.Shortcut != "k8s.example." {
		t.Errorf("got %+v and %v", c, err)
	}
	_, err = parse(text, "clusterset.local")
	if err == nil || !strings.Contains(err.Error(), "Corefile:2 - shortcut: this server block never receives") {
		t.Errorf("got %v", err)
	}
}
