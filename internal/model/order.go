package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
)

// These are the limits on an order of clusters.
const (
	MaxTiers = 8
	// MaxProperties is how many properties one member may have.
	MaxProperties    = 32
	maxPropertyValue = 128
)

const (
	// Local is the tier of the importing cluster.
	Local = "local"
	// ClusterProperty is the property that every cluster has. Its value is the cluster's ID.
	ClusterProperty = "cluster"
)

// Tier selects the clusters whose property Key has the given Value. An empty Value stands for the importing cluster's own value.
type Tier struct{ Key, Value string }

func (t Tier) String() string {
	switch {
	case t.Value != "":
		return t.Key + "=" + t.Value
	case t.Key == ClusterProperty:
		return Local
	}
	return t.Key
}

// ParseTiers reads a list such as "local, region, cluster=west". An empty text has no tiers.
func ParseTiers(text string) (tiers []Tier, err error) {
	if text == "" {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, ",") {
		if len(tiers) == MaxTiers {
			return nil, fmt.Errorf("it has more than the limit of %d tiers", MaxTiers)
		}
		tier, err := parseTier(strings.TrimSpace(field))
		if err != nil {
			return nil, fmt.Errorf("tier %d %w", len(tiers)+1, err)
		}
		tiers = append(tiers, tier)
	}
	return tiers, nil
}

func parseTier(text string) (Tier, error) {
	key, value, hasValue := strings.Cut(text, "=")
	tier := Tier{strings.TrimSpace(key), strings.TrimSpace(value)}
	switch {
	case text == "":
		return Tier{}, errors.New("is empty")
	case text == Local:
		return Tier{Key: ClusterProperty}, nil
	case !isPropertyKey(tier.Key):
		return Tier{}, fmt.Errorf("has %s, which is no property's name", Quote(tier.Key))
	case hasValue && !isPropertyValue(tier.Value):
		return Tier{}, fmt.Errorf("has %s, which is no property's value", Quote(tier.Value))
	case tier.Key == ClusterProperty:
		tier.Value = strings.ToLower(tier.Value)
	}
	return tier, nil
}

// ParseMinReady reads how many ready endpoints the tiers that get traffic should have between them.
func ParseMinReady(text string) (int, error) { return parseBetween(text, 1, MaxEndpoints) }

// ParseFailover reports whether failover is manual. A value that cannot be read counts as manual, so that a typo promotes no standby.
func ParseFailover(text string) (manual bool, err error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "", "auto":
		return false, nil
	case "manual":
		return true, nil
	}
	return true, errors.New("it is neither auto nor manual, and so counts as manual")
}

// ParseCheck reads "tcp" or "tcp:PORT_NAME". It returns the port's name, which is "" for the service's first TCP port.
func ParseCheck(text string) (port string, err error) {
	protocol, port, hasPort := strings.Cut(strings.ToLower(text), ":")
	port = strings.TrimSpace(port)
	if strings.TrimSpace(protocol) != "tcp" || (hasPort && !IsLabel(port)) {
		return "", errors.New("it is neither tcp nor tcp:PORT_NAME")
	}
	return port, nil
}

func parseBetween(text string, least, most int) (int, error) {
	number, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || number < least || number > most {
		return 0, fmt.Errorf("it is not a whole number from %d to %d", least, most)
	}
	return number, nil
}

// CheckProperty says why a member cannot have a property, if it cannot.
func CheckProperty(key, value string) error {
	switch {
	case key == ClusterProperty || key == Local:
		return fmt.Errorf("the name %s is reserved", key)
	case !isPropertyKey(key):
		return fmt.Errorf("the name %s is neither a label's key nor an object's name", Quote(key))
	case !isPropertyValue(value):
		return fmt.Errorf("the value of %s must be 1 to %d printable characters, with no comma and no space at either end", key, maxPropertyValue)
	}
	return nil
}

func isPropertyKey(key string) bool {
	return key != Local && (len(validation.IsQualifiedName(key)) == 0 || len(validation.IsDNS1123Subdomain(key)) == 0)
}

func isPropertyValue(value string) bool {
	unfit := func(r rune) bool { return r == ',' || r == utf8.RuneError || !unicode.IsPrint(r) }
	return value != "" && len(value) <= maxPropertyValue && value == strings.TrimSpace(value) && !strings.ContainsFunc(value, unfit)
}

// Properties has the values of the properties that an import's tiers name, by key and then by cluster.
// A key that no member has is present with a nil value.
type Properties map[string]map[string]string

// ParseProperties reads what String writes, and returns nil for anything else.
func ParseProperties(text string) (properties Properties) {
	if text == "" || json.Unmarshal([]byte(text), &properties) != nil {
		return nil
	}
	return properties
}

func (p Properties) String() string {
	// The value has only plain types, so encoding cannot fail.
	encoded, _ := json.Marshal(p)
	return string(encoded)
}

// Of returns a cluster's value for a key, or "".
func (p Properties) Of(cluster, key string) string {
	if key == ClusterProperty {
		return cluster
	}
	return p[key][cluster]
}

// Lacking returns the first of the tiers' keys that no member is known to have, or "".
func (p Properties) Lacking(tiers []Tier) string {
	for _, tier := range tiers {
		if tier.Key != ClusterProperty && p[tier.Key] == nil {
			return tier.Key
		}
	}
	return ""
}
