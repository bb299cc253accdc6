package source

import (
	"hash/maphash"
	"unique"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/intern"
)

// Thousands of objects repeat the same few names and ports. These functions let them keep one copy of each.

var (
	portLists intern.Lists[model.Port]
	portSeed  = maphash.MakeSeed()
)

func shared(text string) string { return unique.Make(text).Value() }

func sharedPorts(ports []model.Port) []model.Port {
	if len(ports) == 0 {
		return nil
	}
	last := ports[len(ports)-1]
	return portLists.Share(ports, maphash.Comparable(portSeed, last), func(a, b model.Port) bool { return a == b })
}
