// Package config reads and checks the plugin's Corefile block, for the plugin and for the commands.
// It starts nothing and contacts nothing, and every error names the file, the line and the fix.
package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"
	"github.com/clusterset/clusterset/internal/source"

	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/plugin/pkg/fall"
)

// Directive is the plugin's name in a Corefile.
const Directive = "clusterset"

// DefaultZone is the zone of a block that names none.
const DefaultZone = "clusterset.local."

// DefaultDomain is the usual domain of a cluster's own Services.
const DefaultDomain = "cluster.local."

// Config is one clusterset block.
type Config struct {
	// Zones are in lower case and have their final dots.
	Zones          []string
	Cluster        kube.Target
	Manifests      []string
	Filter         source.Filter
	TTL            uint32
	MaxAnswers     int
	Fall           fall.F
	StartupTimeout time.Duration
	ClusterID      string
	StateDir       string
	// ControllerNamespace is "" unless the block names the namespace of our controller's cluster state.
	ControllerNamespace string
	Locality            bool
	ClusterNames        bool
	ServiceMetrics      bool
	// Shortcut is the cluster's domain with its final dot, or "" if the block lacks the option.
	Shortcut string

	Allocate bool
	// Pool is empty for `allocate service`.
	Pool       pool.Pool
	OptIn      bool
	Route      bool
	Quarantine time.Duration
	// Hub has no Kubeconfig if the block has no hub.
	Hub kube.Target

	// IDIsFromProperty is true if a command has filled in ClusterID from the ClusterProperty, as the running plugin does.
	IDIsFromProperty bool

	file string
	// lines has the line number of the directive, and of each option that was given.
	lines        map[string]int
	pathWarnings []string
}

// Defaults returns the configuration of a bare directive.
func Defaults() *Config {
	return &Config{Zones: []string{DefaultZone}, TTL: 5, StartupTimeout: 5 * time.Second, Quarantine: time.Hour, lines: map[string]int{}}
}

// Parse reads the directive's tokens. blockKeys are the addresses of the server block that it stands in.
func Parse(d *caddyfile.Dispenser, blockKeys []string) (*Config, error) {
	c := Defaults()
	d.Next()
	c.file, c.lines[Directive] = d.File(), d.Line()
	if err := c.setZones(d.RemainingArgs(), blockKeys); err != nil {
		return nil, c.Errorf(Directive, "%w", err)
	}
	for d.NextBlock() {
		if err := c.parseOption(d); err != nil {
			return nil, err
		}
	}
	if d.Next() {
		return nil, d.Errf("%s appears twice in one server block: list all its zones on one line, or use a block for each", Directive)
	}
	if err := c.checkShortcut(blockKeys); err != nil {
		return nil, c.Errorf("shortcut", "shortcut: %w", err)
	}
	return c, c.checkCombination()
}

func (c *Config) parseOption(d *caddyfile.Dispenser) error {
	name := d.Val()
	i := slices.IndexFunc(options, func(o option) bool { return o.name == name })
	if i < 0 {
		return d.Errf("unknown option %s: the options are %s", model.Quote(name), optionNames())
	}
	option := options[i]
	line, given := c.lines[name]
	if given && !option.repeatable {
		return d.Errf("%s was already given on line %d: keep one", name, line)
	}
	c.lines[name] = d.Line()
	args := d.RemainingArgs()
	if len(args) > 0 && args[len(args)-1] == "}" {
		return c.Errorf(name, "put the closing brace on a line of its own")
	}
	if len(args) < option.least || len(args) > option.most || slices.Contains(args, "") || d.NextArg() {
		return c.Errorf(name, "wrong arguments: write `%s`", strings.TrimSpace(name+" "+option.usage))
	}
	if err := option.set(c, args); err != nil {
		return c.Errorf(name, "%s: %w", name, err)
	}
	return nil
}

func (c *Config) checkCombination() error {
	byService := c.Allocate && len(c.Pool) == 0
	for _, rule := range []struct {
		option string
		broken bool
		fix    string
	}{
		{"manifests", c.has("kubeconfig"), "and kubeconfig are two sources: keep one"},
		{"namespace_labels", c.has("namespaces"), "and namespaces cannot both be set: keep one"},
		{"opt_in", !c.Allocate, "needs allocate: add that, or remove this"},
		{"quarantine", !c.Allocate, "needs `allocate CIDR...`: add that, or remove this"},
		{"hub", !c.Allocate, "needs `allocate CIDR...`: add that, or remove this"},
		{"quarantine", byService, "cannot go with `allocate service`, where the API server frees addresses at once: remove it"},
		{"hub", byService, "cannot go with `allocate service`, where each cluster's API server picks the addresses: " +
			"remove it, or allocate from a CIDR"},
		{"route", !c.Allocate, "needs `allocate CIDR...`: add that, or remove this"},
		{"route", byService, "has no use with `allocate service`, whose addresses kube-proxy routes already: remove it"},
		{"route", c.has("manifests"), "needs an API server to make Services in: remove it, or manifests"},
		{"submariner_gateways", c.has("manifests"), "needs an API server to watch: remove it, or manifests"},
		{"controller_namespace", c.has("manifests"), "needs an API server to watch: remove it, or manifests"},
		{"hub", c.ClusterID == "", "needs to tell this cluster from the others: add `cluster_id ID`"},
		{"hub", c.has("manifests"), "cannot go with manifests, whose ledger is a file: remove it"},
		{"allocate", byService && c.has("manifests"), "service needs an API server to make Services in: " +
			"with manifests, write `allocate CIDR...`"},
	} {
		if c.has(rule.option) && rule.broken {
			return c.Errorf(rule.option, "%s %s", rule.option, rule.fix)
		}
	}
	return nil
}

func (c *Config) has(option string) bool {
	_, given := c.lines[option]
	return given
}

// Errorf returns an error that points at an option's line, or at the directive's if the option was not given.
func (c *Config) Errorf(option, format string, args ...any) error {
	if !c.has(option) {
		option = Directive
	}
	return fmt.Errorf("%s:%d - %w", c.file, c.lines[option], fmt.Errorf(format, args...))
}

// Mode returns how the block gives addresses.
func (c *Config) Mode() model.Mode {
	switch {
	case !c.Allocate:
		return model.ModeNone
	case len(c.Pool) == 0:
		return model.ModeService
	case c.Hub.Kubeconfig != "":
		return model.ModeHub
	}
	return model.ModePool
}

// Derives reports whether the block makes Services, so that kube-proxy routes the addresses that it gives.
func (c *Config) Derives() bool { return c.Mode() == model.ModeService || c.Route }

// ReadsID reports whether the block takes the cluster's ID from its ClusterProperty.
func (c *Config) ReadsID() bool { return c.ClusterID == "" && len(c.Manifests) == 0 }

// StateNamespace returns the namespace in which the block watches our controller's cluster state, or "" if it watches none.
// The default is the namespace of the plugin's pod. A kubeconfig's namespace is no default, as tenants may be able to write there.
func (c *Config) StateNamespace(podNamespace string) string {
	if c.Cluster.Kubeconfig != "" || len(c.Manifests) > 0 {
		return c.ControllerNamespace
	}
	return cmp.Or(c.ControllerNamespace, podNamespace)
}

// Reverse reports whether a reverse zone is listed.
func (c *Config) Reverse() bool { return slices.ContainsFunc(c.Zones, model.IsReverseZone) }

// Warnings lists the settings that are allowed but probably not meant. clusterID comes from cluster_id or the ClusterProperty, or is "".
func (c *Config) Warnings(clusterID string) []string {
	const fix = ": add `cluster_id ID`"
	warnings := slices.Clone(c.pathWarnings)
	if c.Reverse() && clusterID == "" {
		warnings = append(warnings, "a reverse zone is listed without cluster_id, so this cluster's own pods behind headless imports "+
			"lose their cluster.local PTR"+fix)
	}
	if (model.Traffic{Prefer: c.Filter.Prefer}).NeedsClusterID() && clusterID == "" {
		warnings = append(warnings, "prefer has local without cluster_id, so no endpoint is known to be local"+fix)
	}
	if c.Locality && clusterID == "" {
		warnings = append(warnings, "locality is set without cluster_id, so no endpoint is known to be on a client's node or in its cluster"+fix)
	}
	return warnings
}
