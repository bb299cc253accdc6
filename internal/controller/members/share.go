package members

import (
	"encoding/hex"
	"hash/maphash"
	"iter"
	"slices"
	"strconv"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// mostStubs bounds what one member's objects take when none of them is held: about 20 MiB.
const mostStubs = 250_000

// share is one member's part of the hub.
type share struct {
	size      int // of its objects that are held
	stubs     map[stubID]stub
	lost      int  // how often an object could not even have a stub
	relisting bool // to find those

	unreviewed bool    // some object may be held that should not be, or the other way round
	excess     int     // its objects that were wanted and did not fit, at the latest review
	census     *census // nil since the latest change
}

// stubID is an object's name, without its member.
type stubID struct {
	id                  [10]byte
	isSlice, restricted bool
}

// stub is what is kept of an object that is not held: enough to check its member's inventory, and to tell when to fetch it.
type stub struct {
	namespace, service digest
	version            uint64
	size               int32
	isExcess           bool // it was wanted, and did not fit
}

// digest stands for a name, in a fraction of its memory.
type digest uint64

var digestSeed = maphash.MakeSeed()

func digestOf[T string | model.Key | stubID](name T) digest {
	return digest(maphash.Comparable(digestSeed, name))
}

func stubIDOf(object *hub.Object) stubID {
	id := stubID{isSlice: object.Kind == hub.KindSlice, restricted: object.Restricted}
	_, _ = hex.Decode(id.id[:], []byte(object.ID)) // its name has been checked
	return id
}

func stubOf(object *hub.Object, isExcess bool) stub {
	version, _ := strconv.ParseUint(object.Version, 10, 64) // the API promises a number
	size := int32(object.Size)                              //nolint:gosec // a ConfigMap has at most 1 MiB
	return stub{digestOf(object.Service.Namespace), digestOf(object.Service), version, size, isExcess}
}

// object returns as much of one as a stub has.
func (id stubID) object(member string, s stub) hub.Object {
	return hub.Object{
		Kind:       id.kind(),
		ID:         hex.EncodeToString(id.id[:]),
		Member:     member,
		Restricted: id.restricted,
		Version:    strconv.FormatUint(s.version, 10),
	}
}

func (id stubID) kind() hub.Kind {
	if id.isSlice {
		return hub.KindSlice
	}
	return hub.KindExport
}

func (s *share) addStub(object *hub.Object, isExcess bool) {
	if len(s.stubs) < mostStubs {
		s.stubs[stubIDOf(object)] = stubOf(object, isExcess)
	} else {
		s.lost++
	}
}

// census is all of a member's objects at one moment. It is never changed.
type census struct {
	seen             *hub.Inventory
	open, restricted map[string]hub.Stamp // of those that are held, by name
	unread           []digest             // the IDs of those that have a stub, in order
}

// takeCensus is given the member's objects that are held.
func (s *share) takeCensus(held []*hub.Object) *census {
	c := &census{seen: hub.InventoryOf(s.all(held), 0), open: map[string]hub.Stamp{}, restricted: map[string]hub.Stamp{}}
	for _, object := range held {
		if object.Restricted {
			c.restricted[object.Name()] = object.Stamp
		} else {
			c.open[object.Name()] = object.Stamp
		}
	}
	c.unread = make([]digest, 0, len(s.stubs))
	for id := range s.stubs {
		c.unread = append(c.unread, digestOf(id))
	}
	slices.Sort(c.unread)
	return c
}

func (s *share) all(held []*hub.Object) iter.Seq[*hub.Object] {
	return func(yield func(*hub.Object) bool) {
		for _, object := range held {
			if !yield(object) {
				return
			}
		}
		var object hub.Object
		for id, stub := range s.stubs {
			object = id.object("", stub)
			if !yield(&object) {
				return
			}
		}
	}
}

func (c *census) hasStub(object *hub.Object) bool {
	_, found := slices.BinarySearch(c.unread, digestOf(stubIDOf(object)))
	return found
}
