package members

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
)

// leastPackedLimit keeps a small --member-limit from also limiting what the cluster does not import.
const leastPackedLimit = 32 << 20

// Record is one version of another member's export or slice.
type Record struct {
	hub.Packed

	// The archive's mutex guards these.
	decoded *hub.Object // decoded is nil unless the cluster uses the object.
	damaged bool        // damaged is true once a decoding has failed, and has been logged.
	index   int32       // index is its place among its service's records.
}

// archive has every object of the other members, compressed. So whatever changes in this cluster, it needs nothing more from the hub.
// Those that the cluster uses are also kept decoded.
type archive struct {
	packer hub.Packer
	limit  int // limit is on the bytes of one member's decoded objects.

	mu      sync.Mutex
	current *contents
	// lostAudiences has, by member, the restricted exports that the hub has lost or has put back to an earlier version.
	lostAudiences map[string]*share
}

// contents is what one list of the hub, and the changes since, have come to.
type contents struct {
	shares   map[string]*share
	services map[string]map[string][]*Record // services is keyed by namespace, and then by name.
}

// share is one member's records.
type share struct {
	records                 map[hub.ObjectID]*Record
	packedSize, decodedSize int
	discarded               int     // discarded counts the objects for which there was no room even in compressed form.
	census                  *census // census is nil if the records have changed since it was taken.
}

func newArchive(limit int) *archive {
	return &archive{packer: hub.NewPacker(), limit: limit, current: newContents(), lostAudiences: map[string]*share{}}
}

func newContents() *contents {
	return &contents{shares: map[string]*share{}, services: map[string]map[string][]*Record{}}
}

// packedLimit is on the bytes of one member's compressed objects.
func (a *archive) packedLimit() int { return max(a.limit/2, leastPackedLimit) }

func shareIn(shares map[string]*share, member string) *share {
	if shares[member] == nil {
		shares[member] = &share{records: map[hub.ObjectID]*Record{}}
	}
	return shares[member]
}

func (s *share) add(record *Record) {
	s.records[record.ID] = record
	s.packedSize += record.Size()
	s.decodedSize += record.decodedSize()
	s.census = nil
}

func (s *share) remove(id hub.ObjectID) *Record {
	record := s.records[id]
	if record != nil {
		delete(s.records, id)
		s.packedSize -= record.Size()
		s.decodedSize -= record.decodedSize()
		s.census = nil
	}
	return record
}

func (r *Record) decodedSize() int {
	if r.decoded == nil {
		return 0
	}
	return r.decoded.Size
}

// find returns nil if there is no such record.
func (c *contents) find(member string, id hub.ObjectID) *Record {
	return cmp.Or(c.shares[member], &share{}).records[id]
}

func (c *contents) add(record *Record) {
	shareIn(c.shares, record.Member()).add(record)
	namespace, name := record.Service.Namespace, record.Service.Name
	if c.services[namespace] == nil {
		c.services[namespace] = map[string][]*Record{}
	}
	record.index = int32(len(c.services[namespace][name])) //nolint:gosec // The limit on each share keeps it far below 2^31.
	c.services[namespace][name] = append(c.services[namespace][name], record)
}

// remove returns the record that it has removed, or nil.
func (c *contents) remove(member string, id hub.ObjectID) *Record {
	record := shareIn(c.shares, member).remove(id)
	if record == nil {
		return nil
	}
	byName := c.services[record.Service.Namespace]
	siblings := byName[record.Service.Name]
	last := len(siblings) - 1
	siblings[record.index] = siblings[last]
	siblings[record.index].index = record.index
	byName[record.Service.Name] = slices.Delete(siblings, last, last+1)
	if last == 0 {
		delete(byName, record.Service.Name)
	}
	if len(byName) == 0 {
		delete(c.services, record.Service.Namespace)
	}
	return record
}

// RecordsOf returns the other members' exports and slices for a service.
func (c *HubCache) RecordsOf(service model.Key) []*Record {
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	return slices.Clone(c.archive.current.services[service.Namespace][service.Name])
}

// ServicesIn lists the services of a namespace that other members have objects for.
func (c *HubCache) ServicesIn(namespace string) (keys []model.Key) {
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	for name := range c.archive.current.services[namespace] {
		keys = append(keys, model.Key{Namespace: namespace, Name: name})
	}
	return keys
}

// Decode returns a record's object, or nil if that is damaged. It keeps the object for the next time, if its member's limit allows.
func (c *HubCache) Decode(record *Record) *hub.Object {
	c.archive.mu.Lock()
	decoded, damaged := record.decoded, record.damaged
	c.archive.mu.Unlock()
	if decoded != nil || damaged {
		return decoded
	}
	return c.keepDecoded(record, c.archive.packer.Unpack(&record.Packed))
}

func (c *HubCache) keepDecoded(record *Record, object *hub.Object) *hub.Object {
	a := c.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	if object.Damage != nil {
		if !record.damaged {
			c.warnOfDamage(object)
		}
		record.damaged = true
		return nil
	}
	share := a.current.shares[object.Member]
	if a.current.find(object.Member, record.ID) == record && record.decoded == nil && share.decodedSize+object.Size <= a.limit {
		record.decoded = object
		share.decodedSize += object.Size
	}
	return object
}

// Release keeps only the compressed form of a service's records, except for those that are still in use.
func (c *HubCache) Release(service model.Key, isInUse func(*Record) bool) {
	a := c.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, record := range a.current.services[service.Namespace][service.Name] {
		if record.decoded != nil && !isInUse(record) {
			a.current.shares[record.Member()].decodedSize -= record.decodedSize()
			record.decoded = nil
		}
	}
}

// Damaged counts the hub's objects that this controller has tried to decode, and could not.
func (c *HubCache) Damaged() (count int) {
	for _, own := range c.Objects.List() {
		if own.Damage != nil {
			count++
		}
	}
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	for _, share := range c.archive.current.shares {
		for record := range maps.Values(share.records) {
			if record.damaged {
				count++
			}
		}
	}
	return count
}

// Discarded counts, for each member that has any, the objects for which there was no room even in compressed form.
func (c *HubCache) Discarded() map[string]int {
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	counts := map[string]int{}
	for member, share := range c.archive.current.shares {
		if share.discarded > 0 {
			counts[member] = share.discarded
		}
	}
	return counts
}

// has reports whether the hub has any object of a member's.
func (a *archive) has(member string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(cmp.Or(a.current.shares[member], &share{}).records) > 0
}
