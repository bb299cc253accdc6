package hubcache

import (
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// intake is the kube.Sink for the hub's exports and slices. It puts this member's own in a watch cache, and the others' in the archive.
type intake struct{ *Cache }

// Update implements kube.Sink.
func (in intake) Update(configMap *corev1.ConfigMap) {
	header := hub.ReadHeader(configMap)
	if header == nil {
		return
	}
	if header.Member == in.ClusterID {
		in.OwnObjects.Put(kube.KeyOf(configMap), readOwn(header, configMap))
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
		in.RecordChanged.Notify(RecordChange{old, true})
	}
	in.RecordChanged.Notify(RecordChange{record, withdraws})
}

// Delete implements kube.Sink.
func (in intake) Delete(key model.Key) {
	switch header := hub.ReadName(key.Name); {
	case header == nil:
	case header.Member == in.ClusterID:
		in.OwnObjects.Put(key, nil)
	default:
		if old, _ := in.replace(header, nil); old != nil {
			in.RecordChanged.Notify(RecordChange{old, true})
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

// isWorthDecoding is true for a record that a sync will soon ask for. It is also true if the record names no service, so that the
// damage is reported.
// A slice of a restricted export may not be for this cluster, and waits until a sync does ask.
func (in intake) isWorthDecoding(record *Record) bool {
	if record.Service == (model.Key{}) {
		return true
	}
	namespace := record.Service.Namespace
	isRestrictedSlice := record.ID.IsSlice && record.ID.Restricted
	return !isRestrictedSlice && in.namespaces.IsSelected(namespace) && in.namespaces.AcceptFrom(namespace).Takes(record.Member())
}

// replace stores the next version of an object, or deletes the object if that is nil. It returns the old record and its decoded form.
func (in intake) replace(header *hub.Object, next *Record) (old *Record, wasDecoded *hub.Object) {
	a := in.archive
	defer in.queueConfirmation(header.Member)
	a.mu.Lock()
	defer a.mu.Unlock()
	if old = a.current.remove(header.Member, header.ObjectID()); old != nil {
		wasDecoded = old.decoded
	}
	a.noteReplaced(old, next)
	if next != nil {
		in.addIfRoom(a.current, next)
	}
	// The member has shrunk to half its limit, and only a new list can bring back the objects that were discarded.
	if held := a.current.members[header.Member]; old != nil && held.discarded > 0 && held.packedSize < a.packedLimit()/2 &&
		held.packedSize+old.Size() >= a.packedLimit()/2 {
		in.Client.Relist()
	}
	return old, wasDecoded
}

// addIfRoom discards a record if its member is past the limit.
// Services that the cluster has imported get extra room, so that they stay current however much else the member exports.
func (in intake) addIfRoom(into *contents, record *Record) {
	held := recordsIn(into.members, record.Member())
	size, limit := held.packedSize+record.Size(), in.archive.packedLimit()
	if size <= limit || (size <= limit+limit/2 && in.usage.Has(record.Member(), record.Service)) {
		into.add(record)
	} else {
		held.discarded++
	}
}

// BeginList implements kube.Sink.
func (in intake) BeginList() (_ kube.Receiver[*corev1.ConfigMap], commit func()) {
	list := &listing{intake: in, own: kube.Items[hub.Object]{}, others: newContents()}
	return list, list.commit
}

// listing collects the objects of a new list. Nothing reads them until the list is complete.
type listing struct {
	intake
	own    kube.Items[hub.Object]
	others *contents
}

func (l *listing) Update(configMap *corev1.ConfigMap) {
	switch header := hub.ReadHeader(configMap); {
	case header == nil:
	case header.Member == l.ClusterID:
		known := l.OwnObjects.Get(kube.KeyOf(configMap))
		if known == nil || known.UID != header.UID || known.Version != header.Version || known.Stamp != header.Stamp {
			known = readOwn(header, configMap)
		}
		l.own.Put(kube.KeyOf(configMap), known)
	default:
		l.others.remove(header.Member, header.ObjectID())
		l.addIfRoom(l.others, &Record{Packed: l.shared(l.archive.packer.Pack(header, configMap))})
	}
}

// shared returns the archive's copy of an object if that is identical, so that a list does not hold every object twice.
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
	l.OwnObjects.Replace(l.own)
	gone, added := l.archive.replaceAll(l.others)
	for _, record := range gone {
		l.queueConfirmation(record.Member())
		l.RecordChanged.Notify(RecordChange{record, true})
	}
	for _, record := range added {
		if l.isWorthDecoding(record) && l.archive.hasRoomToDecode(record.Member()) {
			l.Decode(record)
		}
		l.queueConfirmation(record.Member())
		l.RecordChanged.Notify(RecordChange{record, false})
	}
}

// replaceAll puts a complete list in place of the current contents, and returns the records that differ.
func (a *archive) replaceAll(listed *contents) (gone, added []*Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for member, held := range listed.members {
		for id, record := range held.records {
			if old := a.current.find(member, id); old != nil && old.Packed == record.Packed {
				record.decoded, record.damaged = old.decoded, old.damaged
				held.decodedSize += record.decodedSize()
			} else {
				added = append(added, record)
			}
		}
	}
	for member, held := range a.current.members {
		for id, old := range held.records {
			if record := listed.find(member, id); record == nil || record.Packed != old.Packed {
				gone = append(gone, old)
				a.noteReplaced(old, record)
			}
		}
	}
	a.current = listed
	return gone, added
}

// hasRoomToDecode is false from a little below the limit, since most objects would then be decoded only to be dropped again.
func (a *archive) hasRoomToDecode(member string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return recordsIn(a.current.members, member).decodedSize < a.limit-a.limit/16
}
