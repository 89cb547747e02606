package capability

import (
	"math/bits"
	"strings"
	"testing"
)

func TestCapabilityBitsHaveTheKernelsNames(t *testing.T) {
	for mask, want := range map[uint64]string{
		0xa80425fb:            "CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE NET_RAW SYS_CHROOT MKNOD AUDIT_WRITE SETFCAP",
		1<<21 | 1<<40 | 1<<63: "SYS_ADMIN CHECKPOINT_RESTORE 63",
	} {
		if got := Names(mask); strings.Join(got, " ") != want || len(got) != bits.OnesCount64(mask) {
			t.Errorf("%#x: got %q", mask, got)
		}
	}
}

func TestParseTakesOneKnownName(t *testing.T) {
	for _, name := range []string{"NET_RAW", "net_raw", "CAP_NET_RAW", "Cap_Net_Raw"} {
		if got, err := Parse(name); got != "NET_RAW" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for name, why := range map[string]string{"all": "ALL", "CAP_ALL": "ALL", "": "unknown", "CAP_": "unknown", "FLY": "FLY", "KILL,CHOWN": "unknown"} {
		if _, err := Parse(name); err == nil || !strings.Contains(err.Error(), why) || !strings.Contains(err.Error(), "--cap-add") {
			t.Errorf("%q: got %v, want an error that says %q and names the flag", name, err, why)
		}
	}
}
