package security_test

import (
	"errors"
	"fmt"

	"github.com/warmpool/warmpool/security"
)

func ExamplePolicy_CheckImage() {
	policy := security.Policy{AllowImages: []string{"python:*"}}
	fmt.Println(policy.CheckImage("docker.io/library/python:3"))
	fmt.Println(policy.CheckImage("evil/python:3"))
	// Output:
	// <nil>
	// refused by policy: image "evil/python:3" is not on the allow-list (python:*); add it with --allow-image evil/python:3
}

func ExamplePolicy_CheckMount() {
	_, err := security.Policy{}.CheckMount("/etc")
	fmt.Println(errors.Is(err, security.ErrRefused))
	// Output: true
}

func ExampleEscapePatterns() {
	policy := security.Policy{DenyCommands: security.EscapePatterns()}
	err := policy.CheckCommand([]string{"sh", "-c", "ls -l /var/run/docker.sock"})
	fmt.Println(errors.Is(err, security.ErrRefused))
	// Output: true
}

func ExampleBoundary_Verify() {
	want := security.Boundary{Memory: 512 << 20, Pids: 256}
	got := security.Boundary{Memory: 512 << 20} // the engine dropped the pids limit

	if weak, ok := errors.AsType[*security.BoundaryError](got.Verify(want, nil)); ok {
		for _, gap := range weak.Gaps {
			fmt.Printf("%s: want %s, got %s\n", gap.Name, gap.Want, gap.Got)
		}
	}
	fmt.Println(got.Verify(want, []string{"pids"}))
	// Output:
	// pids: want 256, got no limit
	// <nil>
}
