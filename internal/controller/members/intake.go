package members

import (
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// Demand says what the cluster wants of the other members' objects.
type Demand interface {
	// Accepts reports whether the cluster has a namespace, and takes a member's exports into it.
	Accepts(member, namespace string) bool
	// Imports reports whether the cluster has imported a member's export of a service.
	Imports(member string, service model.Key) bool
}

// intake is the kube.Sink for the hub's exports and slices. It puts this member's own in a watch cache, and the others' in the archive.
type intake struct{ *HubCache }

// Update implements kube.Sink.
func (in intake) Update(configMap *corev1.ConfigMap) {
	header := hub.ReadHeader(configMap)
	if header == nil {
		return
	}
	if header.Member == in.self {
		in.Objects.Put(kube.KeyOf(configMap), readOwn(header, configMap))
		return
	}
	record := &Record{Packed: in.archive.packer.Pack(header, configMap)}
	old, wasDecoded := in.replace(header, record)
	var next *hub.Object
	if wasDecoded != nil || in.isWorthDecoding(record) {
		header.ReadContent(configMap)
		next = in.keepDecoded(record, header)
	}
	withdraws := wasDecoded != nil && (next == nil || next.Withdraws(wasDecoded))
	if old != nil && old.Service != record.Service {
		in.listener.RecordChanged(old, true)
	}
	in.listener.RecordChanged(record, withdraws)
}

// Delete implements kube.Sink.
func (in intake) Delete(key model.Key) {
	switch header := hub.ReadName(key.Name); {
	case header == nil:
	case header.Member == in.self:
		in.Objects.Put(key, nil)
	default:
		if old, _ := in.replace(header, nil); old != nil {
			in.listener.RecordChanged(old, true)
		}
	}
}

// readOwn drops a slice's endpoints, since a member never takes its own from the hub.
func readOwn(header *hub.Object, configMap *corev1.ConfigMap) *hub.Object {
	header.ReadContent(configMap)
	if header.Slice != nil {
		header.Slice.Endpoints = nil
	}
	return header
}

// isWorthDecoding is true for what a sync would soon ask for, and for what names no service, so that its damage is reported.
// A slice of a restricted export may not be for this cluster, and waits until a sync does ask.
func (in intake) isWorthDecoding(record *Record) bool {
	if record.Service == (model.Key{}) {
		return true
	}
	return !(record.ID.IsSlice && record.ID.Restricted) && in.demand.Accepts(record.Member(), record.Service.Namespace)
}

// replace puts a record, or nil, in place of an object's current one. It returns that one, and its decoded form if it had any.
func (in intake) replace(header *hub.Object, next *Record) (old *Record, wasDecoded *hub.Object) {
	a := in.archive
	defer in.markChanged(header.Member)
	a.mu.Lock()
	defer a.mu.Unlock()
	if old = a.current.remove(header.Member, header.ObjectID()); old != nil {
		wasDecoded = old.decoded
	}
	a.noteReplaced(old, next)
	if next != nil {
		in.addIfRoom(a.current, next)
	}
	// Only a new list can bring back what has been discarded.
	if share := a.current.shares[header.Member]; old != nil && share.discarded > 0 && share.packedSize < a.packedLimit()/2 &&
		share.packedSize+old.Size() >= a.packedLimit()/2 {
		in.Client.Relist()
	}
	return old, wasDecoded
}

// addIfRoom has extra room for the services that the cluster has imported, so that they keep up however much else their member exports.
func (in intake) addIfRoom(into *contents, record *Record) {
	share := shareIn(into.shares, record.Member())
	size, limit := share.packedSize+record.Size(), in.archive.packedLimit()
	if size <= limit || (size <= limit+limit/2 && in.demand.Imports(record.Member(), record.Service)) {
		into.add(record)
	} else {
		share.discarded++
	}
}

// BeginList implements kube.Sink.
func (in intake) BeginList() (_ kube.Receiver[*corev1.ConfigMap], commit func()) {
	list := &listing{intake: in, own: kube.Items[hub.Object]{}, others: newContents()}
	return list, list.commit
}

// listing is a list under way. Nothing reads it before it is complete.
type listing struct {
	intake
	own    kube.Items[hub.Object]
	others *contents
}

func (l *listing) Update(configMap *corev1.ConfigMap) {
	switch header := hub.ReadHeader(configMap); {
	case header == nil:
	case header.Member == l.self:
		known := l.Objects.Get(kube.KeyOf(configMap))
		if known == nil || known.UID != header.UID || known.Version != header.Version || known.Stamp != header.Stamp {
			known = readOwn(header, configMap)
		}
		l.own.Put(kube.KeyOf(configMap), known)
	default:
		l.others.remove(header.Member, header.ObjectID())
		l.addIfRoom(l.others, &Record{Packed: l.shared(l.archive.packer.Pack(header, configMap))})
	}
}

// shared returns the archive's equal of an object, if it has one, so that a list does not hold everything twice.
func (l *listing) shared(packed hub.Packed) hub.Packed {
	l.archive.mu.Lock()
	defer l.archive.mu.Unlock()
	if known := l.archive.current.find(packed.Member(), packed.ID); known != nil && known.Packed == packed {
		return known.Packed
	}
	return packed
}

func (l *listing) Delete(key model.Key) {
	l.own.Put(key, nil)
	if header := hub.ReadName(key.Name); header != nil {
		l.others.remove(header.Member, header.ObjectID())
	}
}

func (l *listing) commit() {
	l.Objects.Replace(l.own)
	gone, added := l.archive.replaceAll(l.others)
	for _, record := range gone {
		l.markChanged(record.Member())
		l.listener.RecordChanged(record, true)
	}
	for _, record := range added {
		if l.isWorthDecoding(record) && l.archive.hasRoomToDecode(record.Member()) {
			l.Decode(record)
		}
		l.markChanged(record.Member())
		l.listener.RecordChanged(record, false)
	}
}

// replaceAll puts a complete list in place of the current contents, and returns the records that differ.
func (a *archive) replaceAll(listed *contents) (gone, added []*Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for member, share := range listed.shares {
		for id, record := range share.records {
			if old := a.current.find(member, id); old != nil && old.Packed == record.Packed {
				record.decoded, record.damaged = old.decoded, old.damaged
				share.decodedSize += record.decodedSize()
			} else {
				added = append(added, record)
			}
		}
	}
	for member, share := range a.current.shares {
		for id, old := range share.records {
			if record := listed.find(member, id); record == nil || record.Packed != old.Packed {
				gone = append(gone, old)
				a.noteReplaced(old, record)
			}
		}
	}
	a.current = listed
	return gone, added
}

// hasRoomToDecode stops a little short of the limit, where most objects would be decoded only to be dropped again.
func (a *archive) hasRoomToDecode(member string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return shareIn(a.current.shares, member).decodedSize < a.limit-a.limit/16
}
