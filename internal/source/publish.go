package source

import (
	"maps"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

// touch marks the keys of a file's objects as changed, by adding them with nil values.
// It marks the namespaces of its imports too, since a namespace that no file defines exists only while it has an import.
func (o objects) touch(file objects) {
	addKeys(o.imports, file.imports)
	addKeys(o.slices, file.slices)
	addKeys(o.ownSlices, file.ownSlices)
	addKeys(o.namespaces, file.namespaces)
	addKeys(o.pods, file.pods)
	addKeys(o.nodes, file.nodes)
	for key := range file.imports {
		o.namespaces[model.Key{Name: key.Namespace}] = nil
	}
}

func addKeys[M any](to, from map[model.Key]*M) {
	for key := range from {
		to[key] = nil
	}
}

// fill sets each key that touch has marked to the file's object, if the file has one.
func (o objects) fill(file objects) {
	fillKeys(o.imports, file.imports)
	fillKeys(o.slices, file.slices)
	fillKeys(o.ownSlices, file.ownSlices)
	fillKeys(o.namespaces, file.namespaces)
	fillKeys(o.pods, file.pods)
	fillKeys(o.nodes, file.nodes)
}

// fillKeys walks the smaller of the two maps, so that a large file adds nothing to the cost of a small edit.
func fillKeys[M any](wanted, file map[model.Key]*M) {
	smaller := wanted
	if len(file) < len(wanted) {
		smaller = file
	}
	for key := range smaller {
		item, inFile := file[key]
		_, isWanted := wanted[key]
		if inFile && isWanted {
			wanted[key] = item
		}
	}
}

// publish applies the changes in one step, and removes what is nil in them. The store is live from then on.
func (s *Store) publish(changes objects) {
	s.Clients.Pods.PutAll(changes.pods)
	s.Clients.Nodes.PutAll(changes.nodes)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.imports.putAll(changes.imports)
	s.slices.putAll(changes.slices)
	s.ownSlices.putAll(changes.ownSlices)
	for key, known := range changes.namespaces {
		if known != nil || s.importsIn[key.Name] != nil {
			changes.namespaces[key] = asOnAServer(key.Name, known)
		}
	}
	s.namespaces.putAll(changes.namespaces)
	s.imports.advance(model.Live)
	s.slices.advance(model.Live)
	s.namespaces.advance(model.Live)
}

// asOnAServer returns a namespace with the name label that an API server would add. known is nil if no file defines the namespace.
func asOnAServer(name string, known *namespace) *namespace {
	labelled := &namespace{name, map[string]string{corev1.LabelMetadataName: name}}
	if known != nil {
		maps.Copy(labelled.Labels, known.Labels)
	}
	return labelled
}
