package clusterstate

import (
	"encoding/json"

	"github.com/clusterset/clusterset/internal/hub"
)

const drainsFormat = 1

// DrainsHere is the orders of `drain --here` and `undrain --here`, which hold only for this cluster's clients.
type DrainsHere struct {
	Format int                          `json:"format"`
	Drains map[hub.DrainScope]hub.Drain `json:"drains"`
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
