// Prints what ImageJ makes of each file, as a line of JSON.
import ij.CompositeImage;
import ij.ImagePlus;
import ij.io.Opener;
import ij.measure.Calibration;
import ij.process.ImageProcessor;
import ij.process.LUT;
import java.util.ArrayList;
import java.util.List;

public class ShowInImageJ {
    static String quoted(String text) {
        if (text == null)
            return "null";
        StringBuilder escaped = new StringBuilder();
        for (char unit : text.toCharArray())
            escaped.append(String.format("\\u%04x", (int) unit));
        return "\"" + escaped + "\"";
    }

    public static void main(String[] paths) {
        for (String path : paths) {
            ImagePlus image = new Opener().openImage(path);
            Calibration scale = image.getCalibration();
            List<Object> labels = new ArrayList<>(), colours = new ArrayList<>(),
                         ranges = new ArrayList<>(), values = new ArrayList<>();
            for (int c = 1; c <= image.getNChannels(); c++) {
                LUT table = image.isComposite() ? ((CompositeImage) image).getChannelLut(c)
                                                : image.getProcessor().getLut();
                colours.add(quoted(String.format("#%06X", table.getRGB(255) & 0xffffff)));
                ranges.add(List.of(scale.getCValue(table.min), scale.getCValue(table.max)));
            }
            for (int s = 1; s <= image.getStackSize(); s++) {
                labels.add(quoted(image.getStack().getSliceLabel(s)));
                ImageProcessor frame = image.getStack().getProcessor(s);
                for (int i = 0; i < frame.getPixelCount(); i++)
                    values.add(scale.getCValue((double) frame.getf(i)));
            }
            System.out.printf(
                "{\"tzcyx\": %s, \"spacing\": %s, \"unit\": %s, \"first\": %s, \"labels\": %s, "
                    + "\"colors\": %s, \"ranges\": %s, \"values\": %s}%n",
                List.of(image.getNFrames(), image.getNSlices(), image.getNChannels(),
                        image.getHeight(), image.getWidth()),
                List.of(scale.frameInterval, scale.pixelDepth, scale.pixelHeight, scale.pixelWidth),
                quoted(scale.getUnit()), List.of(scale.getZ(0), scale.getY(0), scale.getX(0)),
                labels, colours, ranges, values);
        }
    }
}
