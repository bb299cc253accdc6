// Package cases reads the table of expected answers in testdata/cases, and puts replies in the same form. Only tests import it.
package cases

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// Zones are the zones that the rows expect.
const Zones = "clusterset.local in-addr.arpa ip6.arpa"

// Row is one question and its result, in the form that Result returns.
type Row struct {
	Type       uint16
	Name, Want string
}

func (r Row) String() string { return dns.TypeToString[r.Type] + " " + r.Name }

// Read returns the rows of every .expect file in dir.
func Read(dir string) ([]Row, error) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.expect"))
	if len(files) == 0 {
		return nil, fmt.Errorf("no .expect file in %s", dir)
	}
	var rows []Row
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(content)) {
			line = strings.TrimSpace(line)
			if line == "" || line[0] == '#' {
				continue
			}
			question, want, _ := strings.Cut(line, " => ")
			qtype, name, _ := strings.Cut(question, " ")
			if dns.StringToType[qtype] == 0 || want == "" {
				return nil, fmt.Errorf("%s: cannot read %q", file, line)
			}
			rows = append(rows, Row{dns.StringToType[qtype], name, Sorted(strings.Split(want, ", ")...)})
		}
	}
	return rows, nil
}

// Sorted joins records' data in a fixed order.
func Sorted(data ...string) string { return strings.Join(slices.Sorted(slices.Values(data)), ", ") }

// Result summarises a reply as NXDOMAIN, NODATA, another error code, or its records' data. For an ill-formed reply it describes the fault.
func Result(reply *dns.Msg) string {
	if reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError {
		return dns.RcodeToString[reply.Rcode]
	}
	if len(reply.Answer) == 0 {
		if len(reply.Ns) != 1 || reply.Ns[0].Header().Rrtype != dns.TypeSOA {
			return "a negative reply without one SOA"
		}
		if reply.Rcode == dns.RcodeNameError {
			return "NXDOMAIN"
		}
		return "NODATA"
	}
	data := make([]string, len(reply.Answer))
	for i, record := range reply.Answer {
		owner := record.Header().Name
		if owner != reply.Question[0].Name || reply.Rcode != dns.RcodeSuccess {
			return fmt.Sprintf("%s with a record of %s", dns.RcodeToString[reply.Rcode], owner)
		}
		data[i] = Data(record)
	}
	return Sorted(data...)
}

// Data returns a record's data as text. For an SRV record that is "port target".
func Data(record dns.RR) string {
	srv, ok := record.(*dns.SRV)
	if ok {
		return fmt.Sprintf("%d %s", srv.Port, srv.Target)
	}
	return strings.TrimPrefix(record.String(), record.Header().String())
}

// ExtendedError returns the code and text of a reply's Extended DNS Error, or "".
func ExtendedError(reply *dns.Msg) string {
	opt := reply.IsEdns0()
	if opt != nil {
		for _, option := range opt.Option {
			extended, ok := option.(*dns.EDNS0_EDE)
			if ok {
				return fmt.Sprintf("%d %s", extended.InfoCode, extended.ExtraText)
			}
		}
	}
	return ""
}
