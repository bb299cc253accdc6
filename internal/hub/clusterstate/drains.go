package clusterstate

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
)

const drainsFormat = 1

// DrainsHere is the orders of `drain --here` and `undrain --here`, which hold only for this cluster's clients.
type DrainsHere struct {
	Format int                          `json:"format"`
	Drains map[hub.DrainScope]hub.Drain `json:"drains"`
}

// Order is the latest drain or undrain of a member or a service, in one of the two places where an order can be given.
type Order struct {
	hub.Drain
	Scope hub.DrainScope
	// Here is true if the order holds only for one cluster's clients.
	Here bool
}

// Describe gives a phrase such as "drained by alice at 2026-01-02T03:12:00Z".
func (o Order) Describe() string {
	verb := "undrained"
	if o.Drained {
		verb = "drained"
	}
	if o.Here {
		verb += " for this cluster's clients"
	}
	return verb + " " + o.Note.String()
}

// Orders lists the hub's orders and one cluster's own together, by scope.
func Orders(onHub, here map[hub.DrainScope]hub.Drain) (orders []Order) {
	for scope, drain := range onHub {
		orders = append(orders, Order{Drain: drain, Scope: scope})
	}
	for scope, drain := range here {
		orders = append(orders, Order{Drain: drain, Scope: scope, Here: true})
	}
	slices.SortStableFunc(orders, func(a, b Order) int { return cmp.Compare(a.Scope, b.Scope) })
	return orders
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
