package hub

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"strconv"
	"unique"

	"github.com/clusterset/clusterset/internal/model"

	"github.com/klauspost/compress/zstd"
	corev1 "k8s.io/api/core/v1"
)

// ObjectID is the part of a ConfigMap's name that tells one member's objects apart.
type ObjectID struct {
	hash                [10]byte
	IsSlice, Restricted bool
}

// Compare puts IDs in an arbitrary but fixed order.
func (id ObjectID) Compare(other ObjectID) int {
	flags := func(id ObjectID) (bits int) {
		if id.IsSlice {
			bits |= 1
		}
		if id.Restricted {
			bits |= 2
		}
		return bits
	}
	return cmp.Or(bytes.Compare(id.hash[:], other.hash[:]), flags(id)-flags(other))
}

// String returns the ID as an export lists it.
func (id ObjectID) String() string { return hex.EncodeToString(id.hash[:]) }

// ObjectID returns the object's ID in its compact form.
func (o *Object) ObjectID() ObjectID {
	id := ObjectID{IsSlice: o.Kind == KindSlice, Restricted: o.Restricted}
	_, _ = hex.Decode(id.hash[:], []byte(o.ID)) // The ID is either a hash of ours, or part of a name that has been checked.
	return id
}

// Packed is an export or a slice as the hub has it, compressed to about a tenth. It can be compared with ==.
type Packed struct {
	ID      ObjectID
	Service model.Key // Service is zero if the object is too damaged to name one.
	Stamp   Stamp

	member  unique.Handle[string]
	version uint64
	data    string
}

// commonText primes the compression, since most objects are too short to repeat anything within themselves.
const commonText = `{"created":1767225600,"service":{"headless":true,"ports":[{"name":"http","protocol":"TCP","number":80}],` +
	`"families":["IPv4"],"internalTrafficPolicy":"Cluster"},"slices":["` +
	`{"family":"IPv4","ports":[{"name":"http","protocol":"TCP","number":8080}],"endpoints":[{"addresses":["10.0.0.1"],` +
	`"hostname":"","pod":"","node":"","zone":"","ready":true,"serving":true},{"addresses":["10.`

// Packer compresses and decompresses objects. It is safe for concurrent use.
type Packer struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

// NewPacker returns a Packer that is ready for use.
func NewPacker() Packer {
	// The options are constant and valid, so neither constructor can fail.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(64<<10), zstd.WithEncoderCRC(false), zstd.WithEncoderDictRaw(1, []byte(commonText)))
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderDictRaw(1, []byte(commonText)))
	return Packer{encoder, decoder}
}

// Pack compresses a ConfigMap, of which ReadHeader has returned the header.
func (p Packer) Pack(header *Object, configMap *corev1.ConfigMap) Packed {
	version, _ := strconv.ParseUint(header.Version, 10, 64)           // The API promises a number.
	encoded, _ := (&corev1.ConfigMap{Data: configMap.Data}).Marshal() // Any strings can be encoded.
	packed := Packed{
		ID: header.ObjectID(), Stamp: header.Stamp, member: unique.Make(header.Member), version: version,
		data: string(p.encoder.EncodeAll(encoded, nil)),
	}
	if model.IsLabel(header.Service.Namespace) && model.IsLabel(header.Service.Name) {
		packed.Service = header.Service
	}
	return packed
}

// Unpack decompresses an object, and decodes it as ReadObject does.
func (p Packer) Unpack(packed *Packed) *Object {
	header := packed.Header()
	var configMap corev1.ConfigMap
	encoded, err := p.decoder.DecodeAll([]byte(packed.data), nil)
	if header.Damage = cmp.Or(err, configMap.Unmarshal(encoded)); header.Damage != nil {
		return &header
	}
	configMap.Name, configMap.ResourceVersion = header.Name(), header.Version
	return ReadObject(&configMap)
}

// Member returns the ID of the member that wrote the object.
func (p *Packed) Member() string { return p.member.Value() }

// Size returns about how many bytes it takes to keep the object, with its entries in indexes.
func (p *Packed) Size() int {
	const overhead = 256
	return overhead + len(p.data)
}

// Header returns what is known of the object without unpacking it.
func (p *Packed) Header() Object {
	header := Object{
		Kind: KindExport, ID: p.ID.String(), Member: p.Member(), Service: p.Service, Stamp: p.Stamp,
		Restricted: p.ID.Restricted, Version: strconv.FormatUint(p.version, 10),
	}
	if p.ID.IsSlice {
		header.Kind = KindSlice
	}
	return header
}
