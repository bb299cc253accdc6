package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/model"

	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"
)

// maxZoneBytes leaves room for services' names, and keeps a negative reply within 512 bytes.
const maxZoneBytes = 128

func (c *Config) setZones(args, blockKeys []string) error {
	if len(args) > 0 {
		zones, err := normalise(args)
		if err != nil {
			return err
		}
		c.Zones = zones
	}
	for _, zone := range c.Zones {
		if !usableZone(zone) {
			return fmt.Errorf(
				"%s cannot be a zone here: write a domain of at most %d characters, like clusterset.local, or a reverse zone",
				model.Quote(zone),
				maxZoneBytes-1,
			)
		}
		if !receives(blockKeys, zone) {
			return fmt.Errorf(
				"this server block never receives queries for %s: add that zone to the block's first line, or name one of its zones after %s",
				zone,
				Directive,
			)
		}
	}
	if !slices.ContainsFunc(c.Zones, func(zone string) bool { return !model.IsReverseZone(zone) }) {
		return errors.New("reverse zones need a zone for their records to point into: list clusterset.local too")
	}
	return nil
}

func (c *Config) checkShortcut(blockKeys []string) error {
	switch {
	case c.Shortcut == "":
		return nil
	case !usableZone(c.Shortcut) || model.IsReverseZone(c.Shortcut):
		return fmt.Errorf("%s is not a cluster's domain: write one like cluster.local", model.Quote(c.Shortcut))
	case overlaps(c.Zones, c.Shortcut):
		return fmt.Errorf("%s lies in or around one of the plugin's zones: write the domain of the cluster's own Services", c.Shortcut)
	case !receives(blockKeys, "svc."+c.Shortcut):
		return fmt.Errorf("this server block never receives queries for %s: put the plugin in the block that has the kubernetes plugin",
			c.Shortcut)
	}
	return nil
}

// receives reports whether a server block gets any of a zone's queries. It assumes so if the block's keys are not known.
func receives(blockKeys []string, zone string) bool {
	var served []string
	for _, key := range blockKeys {
		served = append(served, plugin.Host(key).NormalizeExact()...)
	}
	return len(blockKeys) == 0 || overlaps(served, zone)
}

func overlaps(zones []string, zone string) bool {
	return slices.ContainsFunc(zones, func(other string) bool { return dns.IsSubDomain(other, zone) || dns.IsSubDomain(zone, other) })
}

// normalise turns names and CIDRs into zones. Unlike CoreDNS's own helpers, it fails on an argument that it cannot read.
func normalise(args []string) (zones []string, err error) {
	for _, arg := range args {
		var found []string
		if arg != "" {
			found = plugin.Host(arg).NormalizeExact()
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s is not a zone: write a domain name or a CIDR", model.Quote(arg))
		}
		for _, zone := range found {
			if !slices.Contains(zones, zone) {
				zones = append(zones, zone)
			}
		}
	}
	return zones, nil
}

func usableZone(zone string) bool {
	labels := strings.Split(strings.TrimSuffix(zone, "."), ".")
	return len(zone) <= maxZoneBytes && !slices.ContainsFunc(labels, func(label string) bool { return !model.IsLabel(label) })
}
