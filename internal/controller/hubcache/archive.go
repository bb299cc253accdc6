package hubcache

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

	// The archive's mutex guards the fields below.

	// decoded is nil unless the cluster uses the object.
	decoded *hub.Object
	// damaged is true once decoding has failed and the failure has been logged.
	damaged bool
	// index is the record's position in its service's list, so that it can be removed without a search.
	index int32
}

// archive has every export and slice of the other members, compressed. Those that the cluster uses are also kept decoded.
type archive struct {
	packer hub.Packer
	// limit bounds the bytes of one member's decoded objects.
	limit int

	mu      sync.Mutex
	current *contents
	// lostAudiences has, by member, the restricted exports that the hub has lost or has put back to an earlier version.
	lostAudiences map[string]*memberRecords
}

// contents is the records from one list of the hub, with the changes that the watch has brought since.
type contents struct {
	members map[string]*memberRecords
	// services is keyed by namespace, and then by name.
	services map[string]map[string][]*Record
}

// memberRecords is one member's records.
type memberRecords struct {
	records                 map[hub.ObjectID]*Record
	packedSize, decodedSize int
	// discarded counts the objects for which there was no room even in compressed form.
	discarded int
	// summary is nil if the records have changed since it was made.
	summary *summary
}

func newArchive(limit int) *archive {
	return &archive{packer: hub.NewPacker(), limit: limit, current: newContents(), lostAudiences: map[string]*memberRecords{}}
}

func newContents() *contents {
	return &contents{members: map[string]*memberRecords{}, services: map[string]map[string][]*Record{}}
}

// packedLimit bounds the bytes of one member's compressed objects.
func (a *archive) packedLimit() int { return max(a.limit/2, leastPackedLimit) }

func recordsIn(members map[string]*memberRecords, member string) *memberRecords {
	if members[member] == nil {
		members[member] = &memberRecords{records: map[hub.ObjectID]*Record{}}
	}
	return members[member]
}

func (s *memberRecords) add(record *Record) {
	s.records[record.ID] = record
	s.packedSize += record.Size()
	s.decodedSize += record.decodedSize()
	s.summary = nil
}

func (s *memberRecords) remove(id hub.ObjectID) *Record {
	record := s.records[id]
	if record != nil {
		delete(s.records, id)
		s.packedSize -= record.Size()
		s.decodedSize -= record.decodedSize()
		s.summary = nil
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
	return cmp.Or(c.members[member], &memberRecords{}).records[id]
}

func (c *contents) add(record *Record) {
	recordsIn(c.members, record.Member()).add(record)
	namespace, name := record.Service.Namespace, record.Service.Name
	if c.services[namespace] == nil {
		c.services[namespace] = map[string][]*Record{}
	}
	record.index = int32(len(c.services[namespace][name])) //nolint:gosec // The limit for each member keeps it far below 2^31.
	c.services[namespace][name] = append(c.services[namespace][name], record)
}

// remove returns the record that it has removed, or nil.
func (c *contents) remove(member string, id hub.ObjectID) *Record {
	record := recordsIn(c.members, member).remove(id)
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
func (c *Cache) RecordsOf(service model.Key) []*Record {
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	return slices.Clone(c.archive.current.services[service.Namespace][service.Name])
}

// ServicesIn lists the services of a namespace that other members have objects for.
func (c *Cache) ServicesIn(namespace string) (keys []model.Key) {
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	for name := range c.archive.current.services[namespace] {
		keys = append(keys, model.Key{Namespace: namespace, Name: name})
	}
	return keys
}

// Decode returns a record's object, or nil if the object is damaged. It caches the result if the member's limit allows.
func (c *Cache) Decode(record *Record) *hub.Object {
	c.archive.mu.Lock()
	decoded, damaged := record.decoded, record.damaged
	c.archive.mu.Unlock()
	if decoded != nil || damaged {
		return decoded
	}
	return c.keepDecoded(record, c.archive.packer.Unpack(&record.Packed))
}

func (c *Cache) keepDecoded(record *Record, object *hub.Object) *hub.Object {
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
	held := a.current.members[object.Member]
	if a.current.find(object.Member, record.ID) == record && record.decoded == nil && held.decodedSize+object.Size <= a.limit {
		record.decoded = object
		held.decodedSize += object.Size
	}
	return object
}

// Release drops the decoded form of those of a service's records that are no longer in use.
func (c *Cache) Release(service model.Key, isInUse func(*Record) bool) {
	a := c.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, record := range a.current.services[service.Namespace][service.Name] {
		if record.decoded != nil && !isInUse(record) {
			a.current.members[record.Member()].decodedSize -= record.decodedSize()
			record.decoded = nil
		}
	}
}

// Damaged counts the hub's objects that this controller has tried to decode, and could not.
func (c *Cache) Damaged() (count int) {
	for _, own := range c.OwnObjects.List() {
		if own.Damage != nil {
			count++
		}
	}
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	for _, held := range c.archive.current.members {
		for record := range maps.Values(held.records) {
			if record.damaged {
				count++
			}
		}
	}
	return count
}

// Discarded counts, for each member that has any, the objects for which there was no room even in compressed form.
func (c *Cache) Discarded() map[string]int {
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	counts := map[string]int{}
	for member, held := range c.archive.current.members {
		if held.discarded > 0 {
			counts[member] = held.discarded
		}
	}
	return counts
}

// has reports whether the hub has any object of a member's.
func (a *archive) has(member string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(cmp.Or(a.current.members[member], &memberRecords{}).records) > 0
}
