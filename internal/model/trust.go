package model

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// These are the limits on the lists that say who imports from whom.
const (
	// MaxAudience is how many entries an export's export-to may have.
	MaxAudience = 64
	// MaxAccepted is how many IDs an accept-from may have.
	MaxAccepted = 256
)

// Audience says which clusters may import an export. A cluster must match one of its KEY=VALUE entries.
// An empty Audience admits every cluster.
type Audience []string

// ResolveAudience reads an export's export-to, in which a bare KEY stands for the exporter's own value. The exporter is always in the
// result. An unusable entry admits nobody, so a mistake never widens an export. The error describes the first unusable entry.
func ResolveAudience(text, exporter string, properties map[string]string) (audience Audience, fault error) {
	audience = Audience{ClusterProperty + "=" + exporter}
	number := 0
	for entry := range entriesOf(text) {
		number++
		if number > MaxAudience {
			fault = cmp.Or(fault, fmt.Errorf("the entries past the limit of %d match no cluster", MaxAudience))
			break
		}
		resolved, err := resolveEntry(entry, exporter, properties)
		if err != nil {
			fault = cmp.Or(fault, fmt.Errorf("entry %d %w, so it matches no cluster", number, err))
			continue
		}
		audience = append(audience, resolved)
	}
	slices.Sort(audience)
	return slices.Compact(audience), fault
}

func resolveEntry(entry, exporter string, properties map[string]string) (string, error) {
	tier, err := parseTier(entry)
	if err != nil {
		return "", err
	}
	value := cmp.Or(tier.Value, propertyOf(exporter, properties, tier.Key))
	if value == "" {
		return "", fmt.Errorf("names the property %s, which this cluster lacks (an ID is written as cluster=ID)", tier.Key)
	}
	return tier.Key + "=" + value, nil
}

func propertyOf(cluster string, properties map[string]string, key string) string {
	if key == ClusterProperty {
		return cluster
	}
	return properties[key]
}

// entriesOf yields the trimmed entries of a comma-separated list. A blank list has none.
func entriesOf(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if strings.TrimSpace(text) == "" {
			return
		}
		for field := range strings.SplitSeq(text, ",") {
			if !yield(strings.TrimSpace(field)) {
				return
			}
		}
	}
}

// Has reports whether a cluster with some properties is in the audience.
func (a Audience) Has(cluster string, properties map[string]string) bool {
	return len(a) == 0 || slices.ContainsFunc(a, func(entry string) bool {
		key, value, _ := strings.Cut(entry, "=")
		return value != "" && propertyOf(cluster, properties, key) == value
	})
}

func (a Audience) String() string { return strings.Join(a, ", ") }

// AcceptFrom says which other clusters' exports a namespace takes. It is a comma-separated list of IDs, or one of the constants below.
type AcceptFrom string

// These are the values of AcceptFrom that name no cluster.
const (
	// AcceptUnset leaves the choice to a default. Without one, every cluster is accepted.
	AcceptUnset AcceptFrom = ""
	AcceptAll   AcceptFrom = "*"
	AcceptNone  AcceptFrom = "-"
)

// ParseAcceptFrom reads "*" or a list of IDs, which may be empty.
// An entry that is not an ID admits nobody, and the error describes the first such entry.
func ParseAcceptFrom(text string) (_ AcceptFrom, fault error) {
	if strings.TrimSpace(text) == string(AcceptAll) {
		return AcceptAll, nil
	}
	var ids []string
	number := 0
	for entry := range entriesOf(text) {
		number++
		if number > MaxAccepted {
			fault = cmp.Or(fault, fmt.Errorf("the entries past the limit of %d match no cluster", MaxAccepted))
			break
		}
		id := strings.ToLower(entry)
		if !IsClusterID(id) {
			fault = cmp.Or(fault, fmt.Errorf("entry %d has %s, which is no cluster ID, so it matches no cluster", number, Quote(entry)))
			continue
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return cmp.Or(AcceptFrom(strings.Join(slices.Compact(ids), ",")), AcceptNone), fault
}

// IDs returns the clusters that are listed by name.
func (a AcceptFrom) IDs() []string {
	if a == AcceptUnset || a == AcceptAll || a == AcceptNone {
		return nil
	}
	return strings.Split(string(a), ",")
}

// Takes reports whether another cluster's exports are accepted.
func (a AcceptFrom) Takes(cluster string) bool {
	return a == AcceptUnset || a == AcceptAll || slices.Contains(a.IDs(), cluster)
}

// And returns the clusters that both a and other accept.
func (a AcceptFrom) And(other AcceptFrom) AcceptFrom {
	switch {
	case other == AcceptUnset:
		return a
	case a == AcceptUnset || a == AcceptAll:
		return other
	}
	both := slices.DeleteFunc(a.IDs(), func(id string) bool { return !other.Takes(id) })
	return cmp.Or(AcceptFrom(strings.Join(both, ",")), AcceptNone)
}
