package clusterstate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
)

const drainsFormat = 1

// DrainsHere is the orders of `drain --here` and `undrain --here`, which hold only for this cluster's clients.
type DrainsHere struct {
	Format int                          `json:"format"`
	Drains map[hub.DrainScope]hub.Drain `json:"drains"`
}

// InForce is a drain that has not been undone.
type InForce struct {
	Scope hub.DrainScope
	// Here is true if the drain holds only for one cluster's clients.
	Here bool
	Note hub.DrainNote
}

// String gives a sentence without its full stop, such as "west was drained by alice at 2026-01-02T03:12:00Z".
func (d InForce) String() string {
	if d.Here {
		return fmt.Sprintf("%s was drained for this cluster's clients %s", d.Scope, d.Note)
	}
	return fmt.Sprintf("%s was drained %s", d.Scope, d.Note)
}

// DrainsInForce lists those of the hub's orders and of one cluster's own that drain something, in order of scope.
func DrainsInForce(onHub, here map[hub.DrainScope]hub.Drain) (drains []InForce) {
	for scope, drain := range onHub {
		if drain.Drained {
			drains = append(drains, InForce{Scope: scope, Note: drain.Note})
		}
	}
	for scope, drain := range here {
		if drain.Drained {
			drains = append(drains, InForce{Scope: scope, Here: true, Note: drain.Note})
		}
	}
	slices.SortStableFunc(drains, func(a, b InForce) int { return cmp.Compare(a.Scope, b.Scope) })
	return drains
}

// ParseDrainsHere returns no orders for a text that it cannot read.
func ParseDrainsHere(text string) DrainsHere {
	var read DrainsHere
	if json.Unmarshal([]byte(text), &read) != nil || read.Format != drainsFormat || read.Drains == nil {
		return DrainsHere{drainsFormat, map[hub.DrainScope]hub.Drain{}}
	}
	return read
}

// LatestStamp returns the stamp of the last order that was given, or 0. Each order's stamp is one more than the one before.
func (d DrainsHere) LatestStamp() (latest hub.Stamp) {
	for _, drain := range d.Drains {
		latest = max(latest, drain.Stamp)
	}
	return latest
}

func (d DrainsHere) String() string {
	encoded, _ := json.Marshal(d) // Encoding plain values cannot fail.
	return string(encoded)
}
