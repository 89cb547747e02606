package integration

import (
	"bytes"
	"image/png"
	"testing"
)

func TestCellsShowChartsImagesAndFrames(t *testing.T) {
	t.Parallel()
	for _, preload := range []string{"", "python:matplotlib.pyplot,PIL.Image"} {
		lease := newLease(t, pythonSpec(t, "3.11", preload))
		runCell(t, lease, "import matplotlib.pyplot as plt, pandas as pd; from PIL import Image")
		for code, want := range map[string]int{
			"plt.plot([1, 2]);": 1,
			"plt.plot([1]); plt.show(); plt.plot([2]); plt.show()":     2,
			"fig, ax = plt.subplots(); ax.bar([1], [2]); fig":          1,
			"plt.plot([1]); plt.savefig('f.png'); plt.close()":         0,
			"plt.switch_backend('Agg'); pd.Series([1, 2]).plot(); 1/0": 1,
			"Image.new('RGB', (4, 3))":                                 1,
			"Image.new('L', (4, 3)).show()":                            1,
		} {
			res, images := runCell(t, lease, code), 0
			for _, display := range res.Results {
				if _, err := png.Decode(bytes.NewReader(display["image/png"])); err == nil {
					images++
				}
			}
			if images != want || len(res.Results) != want || res.Forked != (preload != "") {
				t.Errorf("%s: %d images, forked %t: %s %s", code, images, res.Forked, summarize(res), res.Stderr)
			}
		}
		wantCLIText(t, string(runCell(t, lease, "pd.DataFrame({'col': [7]})").Results[0]["text/html"]), "<th>col</th>", "<td>7</td>")
	}
}
