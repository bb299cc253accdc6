package marks

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Place is where a user can write a key. Its value completes "it belongs in ...".
type Place string

// These are the places.
const (
	OnExport    Place = "the ServiceExport's metadata.annotations"
	OnImport    Place = "the ServiceExport's spec.exportedAnnotations, or the ServiceImport's annotations"
	OnNamespace Place = "the annotations of the Namespace, in the importing cluster"
	OnService   Place = "the annotations of the Service, in the importing cluster"
	// Nowhere is any other place.
	Nowhere Place = ""
)

// userKeys gives the proper place of each key that a user may set.
var userKeys = map[string]Place{
	Allocate: OnImport, Prefer: OnImport, MinReady: OnImport, Failover: OnImport, Check: OnImport,
	Endpoints: OnExport, EndpointAddrs: OnExport, Weight: OnExport, ExportTo: OnExport,
	AcceptFrom: OnNamespace, Extend: OnService,
}

// Steering lists the annotations that say how a service's traffic is steered between clusters.
var Steering = []string{Prefer, MinReady, Failover, Check}

// Belongs reports whether a user may set a key in a place.
func Belongs(key string, place Place) bool { return place != Nowhere && userKeys[key] == place }

// HasOurPrefix reports whether a key begins with clusterset.local/. It ignores case, as an API server accepts any in an annotation's key.
func HasOurPrefix(key string) bool {
	return len(key) > len(Manager) && strings.EqualFold(key[:len(Manager)+1], Manager+"/")
}

// Means reports whether a key is one of ours as somebody might spell it: in any letter case, and with any separators or none.
func Means(key, ours string) bool { return key == ours || letters(key) == letters(ours) }

func letters(key string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}

// Strays returns the keys with our prefix that have no meaning in a place, in order.
func Strays(keys map[string]string, place Place) (strays []string) {
	for key := range keys {
		if HasOurPrefix(key) && !Belongs(key, place) {
			strays = append(strays, key)
		}
	}
	slices.Sort(strays)
	return strays
}

// Advice says where a stray key belongs or, if it is none of ours, what could have been meant.
func Advice(stray string) string {
	if userKeys[stray] != Nowhere {
		return "it belongs in " + string(userKeys[stray])
	}
	return fmt.Sprintf("there is no such setting; %s and %s belong in %s, and %s, %s, %s and %s in %s",
		strings.Join(Steering, ", "), Allocate, OnImport, Endpoints, EndpointAddrs, Weight, ExportTo, OnExport)
}
