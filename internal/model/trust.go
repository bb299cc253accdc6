package model

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// The limits on who gets what.
const (
	MaxAudience = 64  // entries in an export's export-to
	MaxAccepted = 256 // IDs in an accept-from
)

// Audience is the clusters that may import an export, as KEY=VALUE entries of which they must match one. An empty one has them all.
type Audience []string

// ResolveAudience reads an export's export-to, in which a KEY stands for the exporter's own value. The exporter is always in the result.
// An entry that cannot be used lets nobody in, so a mistake never widens an export. The error is about the first such.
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

// entriesOf yields the entries of a list with commas. A blank one has none.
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

// AcceptFrom is the other clusters whose exports a namespace takes: their IDs with commas, or one of these constants.
type AcceptFrom string

// The values that name no cluster.
const (
	AcceptUnset AcceptFrom = "" // a default decides, and without one all are taken
	AcceptAll   AcceptFrom = "*"
	AcceptNone  AcceptFrom = "-"
)

// ParseAcceptFrom reads a list of IDs, which may be empty, or "*".
// An entry that is no ID lets nobody in, and the error is about the first such.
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

// IDs returns the clusters that it names.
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

// And returns the clusters that both take.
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
