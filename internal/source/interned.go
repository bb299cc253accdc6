package source

import (
	"hash/maphash"
	"unique"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/intern"
)

// Thousands of objects repeat the same few names and ports. The functions in this file keep one copy of each.

var (
	portLists intern.Lists[model.Port]
	portSeed  = maphash.MakeSeed()
)

func interned(text string) string { return unique.Make(text).Value() }

func internedPorts(ports []model.Port) []model.Port {
	if len(ports) == 0 {
		return nil
	}
	last := ports[len(ports)-1]
	return portLists.Intern(ports, maphash.Comparable(portSeed, last), func(a, b model.Port) bool { return a == b })
}
