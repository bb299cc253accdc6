package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/pool"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	many = math.MaxInt
	// maxTTL is the same limit as the kubernetes plugin's.
	maxTTL = 3600
)

type option struct {
	name, usage string
	// least and most bound the number of arguments.
	least, most int
	repeatable  bool
	set         func(c *Config, args []string) error
}

var options = []option{
	{"kubeconfig", "FILE [CONTEXT]", 1, 2, false, func(c *Config, args []string) error {
		c.Cluster = target(args)
		return nil
	}},
	{"manifests", "PATH...", 1, many, true, func(c *Config, args []string) error {
		for _, path := range args {
			c.Manifests = append(c.Manifests, filepath.Clean(path))
		}
		return nil
	}},
	{"namespaces", "NAMESPACE...", 1, many, true, func(c *Config, args []string) error {
		i := slices.IndexFunc(args, func(name string) bool { return !model.IsLabel(name) })
		if i >= 0 {
			return fmt.Errorf("%s is not a namespace's name: list lower-case names with spaces between", model.Quote(args[i]))
		}
		c.Filter.Namespaces = append(c.Filter.Namespaces, args...)
		return nil
	}},
	{"namespace_labels", "EXPRESSION", 1, many, false, func(c *Config, args []string) (err error) {
		c.Filter.NamespaceLabels, err = selector(args)
		return err
	}},
	{"labels", "EXPRESSION", 1, many, false, func(c *Config, args []string) (err error) {
		c.Filter.Labels, err = selector(args)
		return err
	}},
	{"ttl", "SECONDS", 1, 1, false, func(c *Config, args []string) error {
		seconds, err := number(args[0], 0, maxTTL)
		c.TTL = uint32(seconds)
		return err
	}},
	{"max_answers", "N", 1, 1, false, func(c *Config, args []string) error {
		count, err := number(args[0], 1, math.MaxUint16)
		c.MaxAnswers = int(count)
		return err
	}},
	{"fallthrough", "[ZONES...]", 0, many, false, func(c *Config, args []string) error {
		_, err := normalise(args)
		if err == nil {
			c.Fall.SetZonesFromArgs(args)
		}
		return err
	}},
	{"startup_timeout", "DURATION", 1, 1, false, func(c *Config, args []string) (err error) {
		c.StartupTimeout, err = duration(args[0])
		return err
	}},
	{"cluster_id", "ID", 1, 1, false, func(c *Config, args []string) error {
		c.ClusterID = strings.ToLower(args[0])
		if !model.IsClusterID(c.ClusterID) {
			return fmt.Errorf(
				"%s is not one or two DNS labels: use the value of this cluster's source-cluster label, like east or east.prod",
				model.Quote(args[0]),
			)
		}
		return nil
	}},
	{"state", "DIR", 1, 1, false, func(c *Config, args []string) error {
		c.StateDir = filepath.Clean(args[0])
		return nil
	}},
	{"controller_namespace", "NAMESPACE", 1, 1, false, func(c *Config, args []string) error {
		c.ControllerNamespace = args[0]
		if !model.IsLabel(args[0]) {
			return fmt.Errorf("%s is not a namespace's name: write the one that the controller runs in", model.Quote(args[0]))
		}
		return nil
	}},
	{"allocate", "CIDR... | service", 1, many, false, func(c *Config, args []string) (err error) {
		c.Allocate = true
		if !slices.Contains(args, "service") {
			c.Pool, err = pool.Parse(args)
		} else if len(args) > 1 {
			err = errors.New("service stands alone: write `allocate service` or `allocate CIDR...`")
		}
		return err
	}},
	{"opt_in", "", 0, 0, false, func(c *Config, _ []string) error {
		c.OptIn = true
		return nil
	}},
	{"quarantine", "DURATION", 1, 1, false, func(c *Config, args []string) (err error) {
		c.Quarantine, err = duration(args[0])
		return err
	}},
	{"hub", "FILE [CONTEXT]", 1, 2, false, func(c *Config, args []string) error {
		c.Hub = target(args)
		return nil
	}},
	{"route", "", 0, 0, false, func(c *Config, _ []string) error {
		c.Route = true
		return nil
	}},
	{"cluster_names", "", 0, 0, false, func(c *Config, _ []string) error {
		c.ClusterNames = true
		return nil
	}},
	{"shortcut", "[CLUSTER_DOMAIN]", 0, 1, false, func(c *Config, args []string) error {
		c.Shortcut = dns.CanonicalName(cmp.Or(strings.Join(args, ""), DefaultDomain))
		return nil
	}},
	{"prefer", "TIER[, TIER...]", 1, many, false, func(c *Config, args []string) (err error) {
		c.Filter.Prefer, err = tiers(args)
		return err
	}},
	{"submariner_gateways", "", 0, 0, false, func(c *Config, _ []string) error {
		c.Filter.Tunnels = true
		return nil
	}},
	{"service_metrics", "", 0, 0, false, func(c *Config, _ []string) error {
		c.ServiceMetrics = true
		return nil
	}},
	{"locality", "", 0, 0, false, func(c *Config, _ []string) error {
		c.Locality = true
		return nil
	}},
}

func optionNames() string {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = option.name
	}
	return strings.Join(names, ", ")
}

func target(args []string) kube.Target {
	return kube.Target{Kubeconfig: filepath.Clean(args[0]), Context: strings.Join(args[1:], "")}
}

func selector(args []string) (labels.Selector, error) {
	parsed, err := labels.Parse(strings.Join(args, " "))
	if err != nil {
		return nil, fmt.Errorf("%q: write a label selector, like `tier=web` or `tier in (web, db)`", err.Error())
	}
	return parsed, nil
}

// tiers parses the arguments of prefer, which commas or spaces may separate.
// It refuses properties, as only our controller knows their values.
func tiers(args []string) (string, error) {
	text := strings.Join(strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " ")), ", ")
	parsed, err := model.ParseTiers(text)
	if err != nil || len(parsed) == 0 {
		return "", cmp.Or(err, errors.New("it has no tier"))
	}
	if key := model.Properties(nil).Lacking(parsed); key != "" {
		return "", fmt.Errorf("%s is a property, which only an export can go by: write local or cluster=ID", model.Quote(key))
	}
	return text, nil
}

func number(text string, least, most uint16) (uint16, error) {
	value, err := strconv.ParseUint(text, 10, 16)
	if err != nil || uint16(value) < least || uint16(value) > most {
		return 0, fmt.Errorf("%s will not do: write a whole number from %d to %d", model.Quote(text), least, most)
	}
	return uint16(value), nil
}

func duration(text string) (time.Duration, error) {
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		return 0, fmt.Errorf("%s will not do: write a duration with its unit, like 30s or 1h", model.Quote(text))
	}
	return value, nil
}
