//! A sweep as an SVG picture.

use std::error::Error;
use std::ops::Range;

use bytesize::ByteSize;
use plotters::coord::Shift;
use plotters::prelude::*;
use serde::Serialize;

/// The results of a sweep at one size.
#[derive(Serialize)]
pub struct Row {
    pub provider: String,
    pub size: usize,
    pub zero_copy: bool,
    pub messages_per_s: f64,
    pub bytes_per_s: f64,
    pub rtt_p50_us: f64,
    pub rtt_p99_us: f64,
}

/// Okabe and Ito's colours, which stay distinct for colour-blind readers.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(0, 0, 0),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const FONT: (&str, i32) = ("sans-serif", 14);
const WIDTH: i32 = 960;
const PANEL_HEIGHT: i32 = 380;
/// The room for one entry of the legend.
const ENTRY: (i32, i32) = (150, 22);

/// One line for each sweep, in two panels with the legend below them.
pub fn draw(sweeps: &[Vec<Row>]) -> Result<String, Box<dyn Error>> {
    let sweeps = Vec::from_iter(sweeps.iter().filter(|rows| !rows.is_empty()).map(Vec::as_slice));
    let columns = WIDTH / ENTRY.0;
    let height = PANEL_HEIGHT + ENTRY.1 * ((sweeps.len() as i32 - 1) / columns + 1) + 6;
    let mut svg = String::new();
    {
        let size = (WIDTH as u32, height as u32);
        let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        whole.fill(&WHITE)?;
        let (panels, legend) = whole.split_vertically(PANEL_HEIGHT);
        let (left, right) = panels.split_horizontally(WIDTH / 2);
        panel(&left, "Stream, Gb/s", &sweeps, |row| row.bytes_per_s * 8e-9)?;
        panel(&right, "Median round trip, µs", &sweeps, |row| row.rtt_p50_us)?;
        for ((place, rows), colour) in (0..).zip(&sweeps).zip(COLOURS.iter().cycle()) {
            let (x, y) = (60 + place % columns * ENTRY.0, place / columns * ENTRY.1 + 10);
            legend.draw(&PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)))?;
            legend.draw(&Text::new(rows[0].provider.as_str(), (x + 24, y - 5), FONT))?;
        }
        whole.present()?;
    }
    Ok(svg)
}

fn bounds(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (least, most) =
        values.fold((f64::MAX, 0.0), |(least, most), value| (value.min(least), value.max(most)));
    least.max(1e-6) / 1.5..most.max(1e-6) * 1.5
}

/// The measured sizes from the smallest on, less those whose labels would touch.
fn size_ticks(mut sizes: Vec<f64>, range: &Range<f64>) -> Vec<f64> {
    let closest = (range.end / range.start).powf(1.0 / 8.0);
    sizes.sort_by(f64::total_cmp);
    sizes.dedup_by(|size, kept| *size < *kept * closest);
    sizes
}

/// 1, 2 and 5 in each decade, or only 1 if there are many decades.
fn value_ticks(range: &Range<f64>) -> Vec<f64> {
    let steps: &[f64] = if range.end / range.start > 1e4 { &[1.0] } else { &[1.0, 2.0, 5.0] };
    let ticks = (-7..12).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
    ticks.filter(|tick| range.contains(tick)).collect()
}

fn size_label(bytes: &f64) -> String {
    ByteSize(bytes.round() as u64).to_string().replace(".0", "")
}

fn panel(
    area: &Area<'_>,
    title: &str,
    sweeps: &[&[Row]],
    value: fn(&Row) -> f64,
) -> Result<(), Box<dyn Error>> {
    let rows = || sweeps.iter().copied().flatten();
    let sizes = || rows().map(|row| row.size as f64);
    let (across, up) = (bounds(sizes()), bounds(rows().map(value)));
    let ticks = (size_ticks(sizes().collect(), &across), value_ticks(&up));
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT.0, 20))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(48)
        .build_cartesian_2d(
            across.log_scale().with_key_points(ticks.0),
            up.log_scale().with_key_points(ticks.1),
        )?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(FONT)
        .x_desc("message size")
        .x_label_formatter(&size_label)
        .y_label_formatter(&|value| format!("{}", (value * 1e7).round() / 1e7))
        .draw()?;
    for (rows, colour) in sweeps.iter().zip(COLOURS.iter().cycle()) {
        let mut points = Vec::from_iter(rows.iter().map(|row| (row.size as f64, value(row))));
        points.sort_by(|one, other| one.0.total_cmp(&other.0));
        chart
            .draw_series(LineSeries::new(points, colour.filled().stroke_width(2)).point_size(2))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_size_has_a_tick_and_no_label_is_doubled_or_over_the_data() {
        let row = |step: u32| Row {
            provider: "tcp".into(),
            size: 64 << (2 * step),
            zero_copy: false,
            messages_per_s: 1.0,
            bytes_per_s: 1.25e9 * f64::from(step + 1),
            rtt_p50_us: 3.0 * 2f64.powi(step as i32),
            rtt_p99_us: 1.0,
        };
        let svg = draw(&[(0..9).map(row).collect()]).unwrap();
        let mut texts =
            Vec::from_iter(svg.split("<text").skip(1).filter_map(|text| text.split('<').next()));
        assert_eq!(texts.iter().filter(|text| text.ends_with("\n64 B\n")).count(), 2);
        let legend = texts.iter().find(|text| text.ends_with("\ntcp\n")).unwrap();
        assert!(legend.split('"').nth(3).unwrap().parse::<i32>().unwrap() >= PANEL_HEIGHT);
        texts.sort();
        assert!(texts.windows(2).all(|two| two[0] != two[1]));
    }
}
