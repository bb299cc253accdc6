package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// These estimate the memory that a decoded object takes.
const (
	exportSize, exportTextFactor = 1 << 10, 4
	sliceSize, sliceTextFactor   = 1 << 10, 1
	addressOrPortSize            = 128
)

const (
	// mostListed adds up the API server's limits on a slice's endpoints and ports. A megabyte of empty ones would take forty once decoded.
	mostListed = exported.MaxEndpointsPerSlice + 20_000
	// countAbove is the size above which a content's endpoints and ports are counted before it is decoded.
	countAbove = 32 << 10
)

// ReadName returns as much of an object as its ConfigMap's name says, or nil if that is of another kind.
func ReadName(name string) *Object {
	parts := objectName.FindStringSubmatch(name)
	if parts == nil || CheckMemberID(parts[4]) != nil {
		return nil
	}
	return &Object{Kind: Kind(parts[1]), Restricted: parts[2] != "", ID: parts[3], Member: parts[4], storedAs: name}
}

// ReadHeader is ReadObject without the content, which is the costly part.
func ReadHeader(configMap *corev1.ConfigMap) *Object {
	o := ReadName(configMap.Name)
	if o == nil {
		return nil
	}
	o.Service = model.ParseKey(configMap.Data[serviceKey])
	o.Source = configMap.Data[sourceKey]
	o.UID = string(configMap.UID)
	o.Version = configMap.ResourceVersion
	o.Size = sizeOf(o.Kind, configMap.Data)
	o.Damage = checkFormat(configMap)
	o.LaterFormat = o.Damage != nil && configMap.Data[formatKey] != ""
	if o.Damage == nil {
		o.Damage = o.decodeHeader(configMap.Data)
	}
	return o
}

// ReadObject decodes and validates a ConfigMap, or returns nil if it is of another kind.
func ReadObject(configMap *corev1.ConfigMap) *Object {
	o := ReadHeader(configMap)
	if o != nil {
		o.ReadContent(configMap)
	}
	return o
}

// ReadContent completes an object that ReadHeader has returned.
func (o *Object) ReadContent(configMap *corev1.ConfigMap) {
	if o.Damage == nil {
		o.Damage = o.decode([]byte(configMap.Data[string(o.Kind)]))
	}
	if o.Damage != nil {
		o.Export = nil
		o.Slice = nil
	}
}

func sizeOf(kind Kind, data map[string]string) int {
	text := 0
	for _, value := range data {
		text += len(value)
	}
	if kind == KindExport {
		return exportSize + exportTextFactor*text
	}
	return sliceSize + sliceTextFactor*text
}

func (o *Object) decodeHeader(data map[string]string) error {
	stamp, err := strconv.ParseInt(data[stampKey], 10, 64)
	if err != nil || Stamp(stamp) >= maxStamp {
		return errors.New("it has no stamp")
	}
	o.Stamp = Stamp(stamp)
	if !model.IsLabel(o.Service.Namespace) || !model.IsLabel(o.Service.Name) {
		return errors.New("it names no service")
	}
	return nil
}

func (o *Object) decode(content []byte) error {
	if err := checkLengths(content); err != nil {
		return err
	}
	if o.Kind == KindExport {
		return o.decodeExport(content)
	}
	o.Slice = &exported.Slice{}
	if err := json.Unmarshal(content, o.Slice); err != nil {
		return err
	}
	if err := o.Slice.Validate(); err != nil {
		return err
	}
	o.SliceSum = o.Slice.Sum()
	o.Ready = o.Slice.CountReady()
	for _, endpoint := range o.Slice.Endpoints {
		o.Size += addressOrPortSize * len(endpoint.Addresses)
	}
	o.Size += addressOrPortSize * len(o.Slice.Ports)
	return nil
}

// length decodes a JSON list into the number of its items. It adds up, as a key may be repeated.
type length int

func (l *length) UnmarshalJSON(list []byte) error {
	var items []struct{}
	err := json.Unmarshal(list, &items)
	*l += length(len(items))
	return err
}

func checkLengths(content []byte) error {
	if len(content) <= countAbove {
		return nil
	}
	var lists struct {
		Endpoints, Ports length
		Service          struct{ Ports length }
	}
	if err := json.Unmarshal(content, &lists); err != nil {
		return err
	}
	listed := lists.Endpoints + lists.Ports + lists.Service.Ports
	if listed > mostListed {
		return fmt.Errorf("it has %d endpoints and ports, past the limit of %d", listed, mostListed)
	}
	return nil
}

func (o *Object) decodeExport(content []byte) error {
	if o.ID != hash(o.Service.String()) {
		return errors.New("its name is that of another service")
	}
	o.Export = &Export{}
	if err := json.Unmarshal(content, o.Export); err != nil {
		return err
	}
	slices.Sort(o.Export.Slices)
	if weight := ptr.Deref(o.Export.Weight, 0); weight < 0 || weight > model.MaxWeight {
		return fmt.Errorf("it has the weight %d", weight)
	}
	if o.Export.Permille < 0 || o.Export.Permille > model.MaxWeight {
		return fmt.Errorf("it has a share of %d thousandths", o.Export.Permille)
	}
	if size := len(o.Export.To); o.Restricted != (size > 0) || size > 1+model.MaxAudience {
		return fmt.Errorf("it has an audience of %d entries, which does not fit its name or the limit", size)
	}
	isUnusable := func(addr netip.Addr) bool { return model.CheckAddr(addr) != nil }
	if len(o.Export.Addrs) > model.MaxFrontendAddrs || slices.ContainsFunc(o.Export.Addrs, isUnusable) {
		return errors.New("it has too many addresses, or one that cannot be used")
	}
	o.Export.Pods = min(max(0, o.Export.Pods), model.MaxEndpoints)
	o.Export.Service.DropOwnership()
	return o.Export.Service.Validate()
}
